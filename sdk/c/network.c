/* A live sandbox's allow rules, and what they refused. */
#include "sdk/c/internal.h"

int warmcell_allow(warmcell_sandbox *sandbox, const char *const *rules, struct warmcell_error *error)
{
    PROTO(AllowRequest) request = PROTO_INIT(ALLOW_REQUEST);
    request.id = sandbox->grant.id;
    request.lease_token = sandbox->grant.lease_token;
    request.allow = (char **)rules;
    request.n_allow = list_length(rules);
    return sandbox_call(sandbox, &RPC_ALLOW, &request, CONTROL_TIMEOUT, error);
}

PROTO(DeniedResponse) * control_denied(warmcell_sandbox *sandbox, struct warmcell_error *error)
{
    PROTO(DeniedRequest) request = PROTO_INIT(DENIED_REQUEST);
    request.id = sandbox->grant.id;
    request.lease_token = sandbox->grant.lease_token;
    return control_call(sandbox->manager, &RPC_DENIED, &request, CONTROL_TIMEOUT, error);
}

int warmcell_denied(warmcell_sandbox *sandbox,
                    void (*visit)(const struct warmcell_refusal *refusal, void *context), void *context,
                    struct warmcell_error *error)
{
    struct warmcell_error unread;
    error = error ? error : &unread;
    automessage PROTO(DeniedResponse) *response = control_denied(sandbox, error);
    if (!response)
        return error->code;
    for (size_t i = 0; i < response->n_denials; i++) {
        const PROTO(Denial) *denial = response->denials[i];
        visit(&(struct warmcell_refusal){.host = denial->host,
                                         .protocol = denial->protocol,
                                         .reason = denial->reason,
                                         .rule = denial->rule,
                                         .count = denial->count,
                                         .port = denial->port},
              context);
    }
    return 0;
}
