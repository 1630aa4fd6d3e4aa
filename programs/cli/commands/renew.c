#include "programs/cli/command.h"
#include "programs/cli/lease_access.h"
#include "programs/cli/output.h"

static int renew_main(const struct command *self, char **argv)
{
    const char *address = NULL;
    int64_t ttl = UNSET;
    bool json = false;
    const struct flag flags[] = {
        {"--ttl", "D", "the lease then ends D from now; by default the pool's lease", .duration = &ttl},
        {"--json", NULL, "print the new expiry as JSON", .toggle = &json},
        FLAG_MANAGER(&address),
        {0},
    };
    const char *id = command_parse(self, argv, flags).word[0];
    if (ttl == 0)
        command_misused(self, "--ttl must be more than 0; `warmcell release` ends a lease");

    struct warmcell_error error;
    autoaccess struct lease_access access = {0};
    if (lease_access_open(&access, id, address, &error))
        return command_failed(self, error.message);
    PROTO(RenewRequest) request = PROTO_INIT(RENEW_REQUEST);
    request.id = (char *)id;
    request.lease_token = access.token;
    request.ttl_us = ttl == UNSET ? 0 : ttl;
    automessage PROTO(RenewResponse) *response =
        control_call(access.manager, &RPC_RENEW, &request, CONTROL_TIMEOUT, &error);
    if (!response)
        return command_failed(self, error.message);
    if (json && response->lease)
        print_json(json_pack("{so so}", "id", json_text(id), "expires_at",
                             json_time(response->lease->expires_at_us)));
    return 0;
}

const struct command command_renew = {
    .name = "renew",
    .summary = "Move the end of a lease",
    .usage = "ID [--ttl D]",
    .example = "warmcell renew \"$id\" --ttl 1h",
    .least_words = 1,
    .most_words = 1,
    .main = renew_main,
};
