#include "programs/cli/command.h"
#include "programs/cli/handles.h"
#include "programs/cli/output.h"
#include "sdk/c/control.h"

#define RELOAD_TIMEOUT (2 * MINUTE)

static int reload_main(const struct command *self, char **argv)
{
    const char *address = NULL;
    bool json = false;
    const struct flag flags[] = {FLAG_JSON(&json), FLAG_MANAGER(&address), {0}};
    command_parse(self, argv, flags);

    struct warmcell_error error;
    automanager warmcell_manager *manager = NULL;
    if (warmcell_manager_open(address, &manager, &error))
        return command_failed(self, error.message);
    automessage PROTO(ReloadResponse) *response = control_call(
        manager, &RPC_RELOAD, &(PROTO(ReloadRequest))PROTO_INIT(RELOAD_REQUEST), RELOAD_TIMEOUT, &error);
    if (!response && error.code == WARMCELL_ERROR_INVALID) {
        autofree char *message = xformat("%s; nothing has changed", error.message);
        command_failed(self, message);
        return EXIT_USAGE;
    }
    if (!response)
        return command_failed(self, error.message);

    if (json)
        print_json(json_pack("{so}", "changes",
                             json_texts((const char *const *)response->changes, response->n_changes)));
    for (size_t i = 0; !json && i < response->n_changes; i++)
        puts(response->changes[i]);
    if (!json && !response->n_changes)
        puts("no pool has changed");
    return 0;
}

const struct command command_reload = {
    .name = "reload",
    .summary = "Have the manager read its config file again",
    .usage = "[--json]",
    .details = "Leases finish under the plugins that made them. A file that is refused changes nothing. It "
               "takes an operator.",
    .example = "warmcell reload",
    .main = reload_main,
};
