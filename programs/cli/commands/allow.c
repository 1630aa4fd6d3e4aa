#include "programs/cli/denials.h"
#include "programs/cli/lease_access.h"
#include "programs/cli/output.h"

static int allow_main(const struct command *self, char **argv)
{
    const char *address = NULL;
    bool json = false;
    const struct flag flags[] = {
        {"--json", NULL, "print the rules, in their normal form, as JSON", .toggle = &json},
        FLAG_MANAGER(&address),
        {0},
    };
    autostrv struct strv rules = {0};
    const char *id = command_parse_with_rest(self, argv, flags, &rules).word[0];
    check_rules(self, &rules);

    struct warmcell_error error;
    autoaccess struct lease_access access = {0};
    if (lease_access_open(&access, id, address, &error))
        return command_failed(self, error.message);
    PROTO(AllowRequest) request = PROTO_INIT(ALLOW_REQUEST);
    request.id = (char *)id;
    request.lease_token = access.token;
    request.allow = rules.items;
    request.n_allow = rules.count;
    automessage PROTO(AllowResponse) *response =
        control_call(access.manager, &RPC_ALLOW, &request, CONTROL_TIMEOUT, &error);
    if (!response)
        return command_failed(self, error.message);
    if (json && response->lease)
        print_json(
            json_pack("{so so}", "id", json_text(id), "allow",
                      json_texts((const char *const *)response->lease->allow, response->lease->n_allow)));
    return 0;
}

const struct command command_allow = {
    .name = "allow",
    .summary = "Replace a sandbox's allow rules",
    .usage = "ID [RULE]...",
    .details =
        "A rule is HOST[:PORT[-PORT]][/udp], where HOST is a name, *.name, an address or a range. With no\n"
        "rule, only those stay that the pool always gives. Connections that are no longer allowed are cut.",
    .example = "warmcell allow \"$id\" example.com '*.example.org:8443'",
    .least_words = 1,
    .most_words = 1,
    .main = allow_main,
};
