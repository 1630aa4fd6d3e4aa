/* The Denied call: what the policy refused a sandbox, and the rule that would allow each. */
#include <netinet/in.h>

#include "lib/base/text.h"
#include "programs/manager/internal.h"

#define DENIED_TIMEOUT (10 * SECOND)

enum {
    MAX_DENIALS = 4096
};

struct inquiry {
    struct rpc_call *call;
    struct operation *operation;
    PROTO(DeniedResponse) response;
    struct strv texts; /* that the response points to */
    LIST_ENTRY(inquiry) link;
};

static char *keep(struct inquiry *inquiry, const char *text)
{
    strv_addf(&inquiry->texts, "%.300s", text);
    char *kept = inquiry->texts.items[inquiry->texts.count - 1];
    text_make_printable(kept);
    return kept;
}

static char *protocol_name(uint16_t protocol)
{
    static const char *const names[] = {[0] = "dns",
                                        [IPPROTO_ICMP] = "icmp",
                                        [IPPROTO_TCP] = "tcp",
                                        [IPPROTO_UDP] = "udp",
                                        [IPPROTO_ICMPV6] = "icmp"};
    return protocol < ARRAY_SIZE(names) && names[protocol] ? xstrdup(names[protocol])
                                                           : xformat("%u", protocol);
}

static PROTO(Denial) * describe(struct inquiry *inquiry, const struct warmcell_denial *theirs)
{
    static const char *const reasons[] = {[WARMCELL_DENIED_NO_RULE] = "no-rule",
                                          [WARMCELL_DENIED_PRIVATE] = "private",
                                          [WARMCELL_DENIED_FORBIDDEN] = "forbidden"};
    struct warmcell_denial denial;
    abi_copy(&denial, sizeof denial, theirs);
    autofree char *protocol = protocol_name(denial.protocol);
    PROTO(Denial) *described = xmalloc(sizeof *described);
    warmcell__v1__denial__init(described);
    described->host = keep(inquiry, denial.host ? denial.host : "");
    described->protocol = keep(inquiry, protocol);
    described->port = denial.port;
    described->count = denial.count;
    described->reason = (char *)reasons[denial.reason < ARRAY_SIZE(reasons) ? denial.reason : 0];
    if (denial.reason == WARMCELL_DENIED_NO_RULE) {
        autofree char *rule = rule_write(denial.name ? denial.name : described->host, denial.protocol,
                                         denial.port, denial.port);
        described->rule = keep(inquiry, rule);
    }
    return described;
}

static int capture(void *context, const void *result, struct error *err)
{
    struct inquiry *inquiry = context;
    struct warmcell_denials denials;
    if (!result)
        return error_set(err, EPROTO, "denied gave no result");
    abi_copy(&denials, sizeof denials, result);
    size_t count = 0;
    while (denials.entries && denials.entries[count] && count < MAX_DENIALS)
        count++;

    PROTO(DeniedResponse) *response = &inquiry->response;
    response->dropped = denials.dropped;
    response->denials = xcalloc(count, sizeof(PROTO(Denial) *));
    for (; response->n_denials < count; response->n_denials++)
        response->denials[response->n_denials] = describe(inquiry, denials.entries[response->n_denials]);
    return 0;
}

static void inquiry_free(struct inquiry *inquiry)
{
    LIST_REMOVE(inquiry, link);
    operation_abandon(&inquiry->operation);
    for (size_t i = 0; i < inquiry->response.n_denials; i++)
        free(inquiry->response.denials[i]);
    free(inquiry->response.denials);
    strv_clear(&inquiry->texts);
    free(inquiry);
}

static void answered(void *context, const struct error *failure)
{
    struct inquiry *inquiry = context;
    if (failure)
        rpc_call_fail(inquiry->call, RPC_INTERNAL, "%s", failure->text);
    else
        rpc_call_reply(inquiry->call, &inquiry->response);
    inquiry_free(inquiry);
}

void denied_abandon(struct lease *lease)
{
    for (struct inquiry *inquiry = LIST_FIRST(&lease->inquiries), *next = NULL; inquiry; inquiry = next) {
        next = LIST_NEXT(inquiry, link);
        lease_refuse_ended(inquiry->call, lease);
        inquiry_free(inquiry);
    }
}

void serve_denied(struct rpc_call *call, const void *message, void *caller)
{
    static const struct operation_handler handler = {.capture = capture, .done = answered};
    const PROTO(DeniedRequest) *request = message;
    struct lease *lease = lease_find_guarded(call, caller, request->id, request->lease_token);
    if (!lease)
        return;
    struct instance *policy = managed_sandbox(lease->claim.sandbox)->generation->assembly.policy;
    if (!policy || !policy->plugin->calls.policy.denied) {
        rpc_call_reply(call, &(PROTO(DeniedResponse))PROTO_INIT(DENIED_RESPONSE));
        return;
    }

    struct inquiry *inquiry = xmalloc(sizeof *inquiry);
    *inquiry = (struct inquiry){.call = call, .response = PROTO_INIT(DENIED_RESPONSE)};
    LIST_INSERT_HEAD(&lease->inquiries, inquiry, link);
    warmcell_op op =
        operation_begin(&inquiry->operation, policy, "denied", DENIED_TIMEOUT, &handler, inquiry);
    operation_called(inquiry->operation, policy->plugin->calls.policy.denied(policy->self, op, lease->id));
}
