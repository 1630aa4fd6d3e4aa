#include "programs/guest/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct flag {
    const char *name;
    bool *toggle;
    const char **text;
    uint64_t *number;
    struct strv *list;
    struct strv *second_list;
};

/* Returns how many values it took. */
static int take_values(const struct flag *flag, char **values, struct error *err)
{
    if (flag->toggle) {
        *flag->toggle = true;
        return 0;
    }
    if (!values[0] || (flag->second_list && !values[1]))
        return error_set(err, EINVAL, "%s lacks a value", flag->name);

    int64_t number = 0;
    if (flag->number && parse_size(values[0], &number, err) < 0)
        return error_wrap(err, "%s", flag->name);
    if (flag->number)
        *flag->number = (uint64_t)number;
    if (flag->text)
        *flag->text = xstrdup(values[0]);
    if (flag->list)
        strv_add(flag->list, values[0]);
    if (flag->second_list)
        strv_add(flag->second_list, values[1]);
    return flag->second_list ? 2 : 1;
}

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
    };

    for (char **argument = argv + 1; *argument; argument++) {
        size_t i = 0;
        while (i < ARRAY_SIZE(flags) && strcmp(flags[i].name, *argument) != 0)
            i++;
        if (i == ARRAY_SIZE(flags))
            return error_set(err, EINVAL, "unknown argument %s", *argument);
        int taken = take_values(&flags[i], argument + 1, err);
        if (taken < 0)
            return taken;
        argument += taken;
    }

    if (settings->install_path || settings->prepared_etc)
        return 0;
    if (!settings->id || !settings->file_roots.count || !settings->pids)
        return error_set(err, EINVAL, "an allocator starts this program in a sandbox; try `warmcell run`");
    if (!settings->socket_dir && !(settings->port && settings->bootstrap_port))
        return error_set(err, EINVAL, "it needs --socket-dir, or --port and --bootstrap-port");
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
