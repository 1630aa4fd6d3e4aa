#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "programs/cli/command.h"
#include "programs/manager/manager.h"
#include "programs/manager/private.h"

static void announce(void *context)
{
    const struct config *config = context;
    if (config->remote.listen.text)
        log_info("listening on %s", config->remote.listen.text);
    if (config->socket_path)
        log_info("listening on unix:%s", config->socket_path);
}

static int serve_privately(const struct command *self, struct config *config)
{
    struct private_manager manager = {.keeps_warm = true};
    struct error err;
    signal(SIGPIPE, SIG_IGN);
    int result = private_manager_start(&manager, config, NULL, &err);
    autofree char *address = manager.address;
    if (result == 0 && puts(address) >= 0 && fflush(stdout) == 0) {
        struct pollfd ends[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                                {.fd = manager.lifeline, .events = POLLIN}};
        while (poll(ends, ARRAY_SIZE(ends), -1) < 0)
            continue;
    }
    private_manager_stop(&manager);
    return result < 0 ? command_failed(self, err.text) : 0;
}

static int serve_main(const struct command *self, char **argv)
{
    const char *path = NULL;
    bool verbose = false;
    bool is_private = false;
    autostrv struct strv allow = {0};
    const struct flag flags[] = {
        {"--config", "F", "the config file; without it, one gVisor pool on the default socket",
         .text = &path},
        {"--private", NULL,
         "serve one program: print a private address, and stop at the first input or end of stdin",
         .toggle = &is_private},
        {"--allow", "RULE",
         "with --private and no config: give the pool a network; it then permits every rule", .list = &allow},
        {"--verbose", NULL, "log more", .toggle = &verbose},
        {0},
    };
    command_parse(self, argv, flags);
    if (allow.count && (path || !is_private))
        command_misused(self, "--allow is for --private with no config; a config has egress.permit");

    struct error err;
    struct config *config =
        path ? config_load(path, is_private, &err) : config_embedded_for(strv_items(&allow), &err);
    if (!config) {
        command_failed(self, err.text);
        return EXIT_USAGE;
    }
    if (is_private)
        return serve_privately(self, config);
    log_configure(verbose ? LEVEL_DEBUG : LEVEL_INFO, true);
    int result = manager_run(
        config, &(struct manager_options){.lifeline = -1, .started = announce, .context = config}, &err);
    if (result < 0)
        command_failed(self, err.text);
    if (result == -EBUSY)
        _exit(EXIT_FAILURE);
    config_free(config);
    return result == 0 ? 0 : result == -ENOEXEC ? EXIT_USAGE : EXIT_FAILURE;
}

const struct command command_serve = {
    .name = "serve",
    .summary = "Run the manager in the foreground",
    .usage = "[--config F]",
    .details = "It logs to stderr. SIGHUP reloads the config. SIGTERM or SIGINT stops it, and leased "
               "sandboxes run on until the next start takes them back.",
    .example = "warmcell serve --config conf/gvisor.conf",
    .main = serve_main,
};
