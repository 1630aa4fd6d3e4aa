#include "programs/cli/command.h"
#include "programs/cli/handles.h"
#include "programs/cli/lease_access.h"

static int release_main(const struct command *self, char **argv)
{
    const char *address = NULL;
    const struct flag flags[] = {FLAG_MANAGER(&address), {0}};
    const char *id = command_parse(self, argv, flags).word[0];

    struct warmcell_error error;
    autoaccess struct lease_access access = {0};
    if (lease_access_open(&access, id, address, &error))
        return command_failed(self, error.message);
    PROTO(ReleaseRequest) request = PROTO_INIT(RELEASE_REQUEST);
    request.id = (char *)id;
    request.lease_token = access.token;
    request.wait_until_gone = true;
    automessage void *response =
        control_call(access.manager, &RPC_RELEASE, &request, RELEASE_TIMEOUT, &error);
    /* A manager that was named by mistake does not know the lease either, and the handle is still good. */
    if (response || (error.code == WARMCELL_ERROR_NOT_FOUND && !address))
        handle_remove(id);
    return response ? 0 : command_failed(self, error.message);
}

const struct command command_release = {
    .name = "release",
    .summary = "End a lease, and destroy its sandbox",
    .usage = "ID",
    .details = "It returns when nothing of the sandbox is left. An operator needs no handle.",
    .example = "warmcell release \"$id\"",
    .least_words = 1,
    .most_words = 1,
    .main = release_main,
};
