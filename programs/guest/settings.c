#include "programs/guest/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "programs/guest/flags.h"

int settings_parse(struct settings *settings, char **argv, struct error *err)
{
    const struct flag flags[] = {
        {"--file-root", .list = &settings->file_roots},
        {"--env", .list = &settings->env},
        {"--pids", .number = &settings->pids},
        {"--max-commands", .number = &settings->max_commands},
        {"--max-script", .number = &settings->max_script},
        {"--max-env", .number = &settings->max_env},
        {"--backlog", .number = &settings->backlog},
        {"--id", .text = &settings->id},
        {"--socket-dir", .text = &settings->socket_dir},
        {"--port", .number = &settings->port},
        {"--bootstrap-port", .number = &settings->bootstrap_port},
        {"--secret", .text = &settings->secret_path},
        {"--resolver", .list = &settings->resolvers},
        {"--lifeline", .toggle = &settings->lifeline},
        {"--commands-die-first", .toggle = &settings->commands_die_first},
        {"--no-lgetxattr", .toggle = &settings->no_lgetxattr},
        {"--build-root", .text = &settings->staging_dir},
        {"--image", .text = &settings->image_dir},
        {"--disk", .number = &settings->disk},
        {"--bind", .list = &settings->bind_sources, .second_list = &settings->bind_targets},
        {"--symlink", .list = &settings->link_targets, .second_list = &settings->link_paths},
        {"--install", .text = &settings->install_path},
        {"--prepare", .text = &settings->prepared_etc},
        {"--container", .toggle = &settings->in_container},
        {"--lifeline-port", .number = &settings->lifeline_port},
        {0},
    };
    if (flags_parse(flags, argv, err) < 0)
        return error_result(err);
    if (getuid() != 0)
        return error_set(err, EPERM, "it must start as user 0 of its sandbox");
    if (settings->install_path || settings->prepared_etc)
        return 0;
    if (!settings->id || !settings->file_roots.count || !settings->pids)
        return error_set(err, EINVAL, "an allocator starts this program in a sandbox; try `warmcell run`");
    if (!settings->bootstrap_port != !settings->secret_path)
        return error_set(err, EINVAL, "--bootstrap-port and --secret need each other");
    if (settings->port > UINT16_MAX || settings->bootstrap_port > UINT16_MAX ||
        settings->lifeline_port > UINT16_MAX)
        return error_set(err, EINVAL, "a port is at most %d", UINT16_MAX);
    if (settings->staging_dir && !settings->disk)
        return error_set(err, EINVAL, "--build-root needs --disk");
    /* They would clutter `ps`, and match the patterns that commands give to `pgrep -f`. */
    for (char **argument = argv + 1; *argument; argument++)
        explicit_bzero(*argument, strlen(*argument));
    return 0;
}

struct unit_text limit_text(uint64_t bytes)
{
    struct unit_text result;
    uint64_t unit = bytes % MIB == 0 ? MIB : bytes % KIB == 0 ? KIB : 1;
    snprintf(result.text, sizeof result.text, "%" PRIu64 " %s", bytes / unit,
             unit == MIB   ? "MB"
             : unit == KIB ? "KB"
                           : "bytes");
    return result;
}
