#include <inttypes.h>

#include "lib/base/log.h"
#include "programs/cli/denials.h"
#include "programs/cli/lease_access.h"
#include "programs/cli/output.h"

static void print_as_json(const PROTO(DeniedResponse) * response)
{
    json_t *denials = json_array();
    for (size_t i = 0; i < response->n_denials; i++) {
        const PROTO(Denial) *denial = response->denials[i];
        json_array_append_new(denials, json_pack("{so so so sI so so}", "host", json_text(denial->host),
                                                 "protocol", json_text(denial->protocol), "port",
                                                 denial->port ? json_integer(denial->port) : json_null(),
                                                 "count", (json_int_t)denial->count, "reason",
                                                 json_text(denial->reason), "rule", json_text(denial->rule)));
    }
    print_json(json_pack("{so sI}", "denials", denials, "dropped", (json_int_t)response->dropped));
}

static void print_as_table(const PROTO(DeniedResponse) * response)
{
    autostrv struct strv cells = {0};
    STRV_ADD(&cells, "DENIED", "KIND", "COUNT", "WHAT TO DO");
    size_t columns = cells.count;
    for (size_t i = 0; i < response->n_denials; i++) {
        const PROTO(Denial) *denial = response->denials[i];
        autofree char *target = denial_target(denial);
        autofree char *count = xformat("%" PRIu64, denial->count);
        autofree char *advice = denial_advice(denial);
        STRV_ADD(&cells, target, denial->protocol, count, advice);
    }
    print_table(&cells, columns);
    if (response->dropped)
        log_warning("the list had no room for %" PRIu64 " more refusals", response->dropped);
}

static int denied_main(const struct command *self, char **argv)
{
    const char *address = NULL;
    bool json = false;
    const struct flag flags[] = {FLAG_JSON(&json), FLAG_MANAGER(&address), {0}};
    const char *id = command_parse(self, argv, flags).word[0];

    struct warmcell_error error;
    autoaccess struct lease_access access = {0};
    if (lease_access_open(&access, id, address, &error))
        return command_failed(self, error.message);
    PROTO(DeniedRequest) request = PROTO_INIT(DENIED_REQUEST);
    request.id = (char *)id;
    request.lease_token = access.token;
    automessage PROTO(DeniedResponse) *response =
        control_call(access.manager, &RPC_DENIED, &request, CONTROL_TIMEOUT, &error);
    if (!response)
        return command_failed(self, error.message);
    (json ? print_as_json : print_as_table)(response);
    return 0;
}

const struct command command_denied = {
    .name = "denied",
    .summary = "Show the names and addresses that a sandbox was refused",
    .usage = "ID [--json]",
    .example = "warmcell denied \"$id\"",
    .least_words = 1,
    .most_words = 1,
    .main = denied_main,
};
