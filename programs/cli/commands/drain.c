#include "lib/base/units.h"
#include "programs/cli/command.h"
#include "programs/cli/handles.h"
#include "sdk/c/control.h"

static int drain_main(const struct command *self, char **argv)
{
    const char *address = NULL;
    int64_t timeout = UNSET;
    bool cancel = false;
    const struct flag flags[] = {
        {"--timeout", "D", "stop waiting after this long, and fail; the drain goes on", .duration = &timeout},
        {"--cancel", NULL, "take claims again", .toggle = &cancel},
        FLAG_MANAGER(&address),
        {0},
    };
    command_parse(self, argv, flags);
    if (timeout == 0)
        command_misused(self, "--timeout must be more than 0");

    struct warmcell_error error;
    automanager warmcell_manager *manager = NULL;
    if (warmcell_manager_open(address, &manager, &error))
        return command_failed(self, error.message);
    PROTO(DrainRequest) request = PROTO_INIT(DRAIN_REQUEST);
    request.cancel = cancel;
    int64_t call_timeout = timeout != UNSET ? timeout : cancel ? CONTROL_TIMEOUT : NEVER;
    automessage void *response = control_call(manager, &RPC_DRAIN, &request, call_timeout, &error);
    if (response)
        return 0;
    autofree char *message =
        error.code == WARMCELL_ERROR_TIMED_OUT && !cancel
            ? xformat("leases are still in force after %s; `warmcell list` shows them, and the drain goes on",
                      format_duration(timeout).text)
            : xstrdup(error.message);
    return command_failed(self, message);
}

const struct command command_drain = {
    .name = "drain",
    .summary = "Refuse new claims, and wait until every lease has ended",
    .usage = "[--timeout D | --cancel]",
    .details = "The manager runs on, and refuses claims until --cancel or a restart. It takes an operator.",
    .example = "warmcell drain --timeout 30m",
    .main = drain_main,
};
