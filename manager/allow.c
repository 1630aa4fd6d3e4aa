/* A lease's allow rules, and the Allow call that changes them. */
#include "base/log.h"
#include "manager/internal.h"

/* A call that waits. It is carried out even if its caller leaves. */
struct change {
    struct rpc_call *call;
    struct rules rules;
    struct operation *operation;
    struct change *next;
};

enum {
    MAX_WAITING_CHANGES = 64
};

bool allow_read(struct rpc_call *call, const struct managed_pool *pool, char **texts, size_t count,
                struct rules *rules)
{
    struct error err;
    if (rules_parse_all(rules, (const char *const *)texts, count, &err) < 0) {
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "%s", err.text);
        return false;
    }
    for (rule_list at = rules_items(rules); *at; at++) {
        if (assembly_grants(&pool->assembly, *at, &err) < 0) {
            rpc_call_fail(call, RPC_FAILED_PRECONDITION, "%s", err.text);
            return false;
        }
    }
    return true;
}

void allow_set(struct lease *lease, struct rules *rules)
{
    rules_clear(&lease->rules);
    strv_clear(&lease->rule_texts);
    lease->rules = *rules;
    *rules = (struct rules){0};
    rules_texts(rules_items(&lease->rules), &lease->rule_texts);
}

static void reply(struct rpc_call *call, const struct lease *lease)
{
    struct lease_message described;
    PROTO(AllowResponse) response = PROTO_INIT(ALLOW_RESPONSE);
    response.lease = lease_describe(lease, &described);
    rpc_call_reply(call, &response);
}

static void applied(void *context, const struct error *failure);

static void apply_first(struct lease *lease)
{
    static const struct operation_handler handler = {.done = applied};
    struct change *change = lease->changes;
    if (change)
        sandbox_apply(managed_sandbox(lease->claim.sandbox), &change->rules, &change->operation, &handler,
                      lease);
}

static void applied(void *context, const struct error *failure)
{
    struct lease *lease = context;
    if (failure) { /* nobody knows which rules are in force now */
        autofree char *message = xformat("its allow rules could not be changed: %s", failure->text);
        sandbox_lost(managed(lease->claim.pool), lease->id, WARMCELL_LOST_DIED, message);
        return;
    }
    autofree struct change *change = lease->changes;
    lease->changes = change->next;
    allow_set(lease, &change->rules);
    log_debug("sandbox %s has %zu allow rules now", lease->id, lease->rule_texts.count);
    reply(change->call, lease);
    apply_first(lease);
}

void allow_abandon(struct lease *lease)
{
    while (lease->changes) {
        autofree struct change *change = lease->changes;
        lease->changes = change->next;
        operation_abandon(&change->operation);
        lease_refuse_ended(change->call, lease);
        rules_clear(&change->rules);
    }
}

void serve_allow(struct rpc_call *call, const void *message, void *caller)
{
    const PROTO(AllowRequest) *request = message;
    struct lease *lease = lease_find_in_force(call, caller, request->id, request->lease_token);
    autorules struct rules rules = {0};
    if (!lease || !allow_read(call, managed(lease->claim.pool), request->allow, request->n_allow, &rules))
        return;
    if (!managed(lease->claim.pool)->assembly.policy) {
        reply(call, lease);
        return;
    }

    struct change **end = &lease->changes;
    size_t waiting = 0;
    for (; *end; end = &(*end)->next)
        waiting++;
    if (waiting == MAX_WAITING_CHANGES) {
        rpc_call_fail(call, RPC_RESOURCE_EXHAUSTED, "a sandbox is limited to %d waiting changes of its rules",
                      MAX_WAITING_CHANGES);
        return;
    }
    *end = xmalloc(sizeof **end);
    **end = (struct change){.call = call, .rules = rules};
    rules = (struct rules){0};
    if (!waiting)
        apply_first(lease);
}
