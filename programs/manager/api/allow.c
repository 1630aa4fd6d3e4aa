/* A lease's allow rules, and the Allow call that changes them. New rules are stored before the policy gets
 * them, so that a manager which dies in between is followed by one that finishes the change. */
#include <stdio.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "programs/manager/internal.h"

/* It is carried out even if its caller leaves. */
struct change {
    struct rpc_call *call; /* NULL for one that an earlier manager began */
    char by[sizeof(struct caller){0}.name];
    struct rules rules;
    struct operation *operation;
    struct change *next;
};

enum {
    MAX_WAITING_CHANGES = 64
};

/* What a reload has forbidden since, a lease of an earlier generation may keep, but not ask for. */
int allow_check(const struct generation *generation, const struct rules *rules, const struct rules *held,
                struct error *err)
{
    const struct managed_pool *pool = generation->pool;
    bool has_later_terms = generation != pool->current && pool->config;
    for (rule_list at = rules_items(rules); *at; at++)
        if (assembly_grants(&generation->assembly, *at, err) < 0 ||
            (has_later_terms && !rules_cover(rules_items(held), *at) &&
             assembly_permits(pool->config, *at, err) < 0))
            return error_result(err);
    return 0;
}

void allow_set(struct lease *lease, struct rules *rules)
{
    rules_clear(&lease->rules);
    strv_clear(&lease->rule_texts);
    lease->rules = *rules;
    *rules = (struct rules){0};
    rules_texts(rules_items(&lease->rules), &lease->rule_texts);
}

char *allow_format(const struct rules *rules)
{
    autostrv struct strv texts = {0};
    rules_texts(rules_items(rules), &texts);
    return text_join(strv_items(&texts));
}

int allow_parse(struct rules *rules, const char *text, struct error *err)
{
    autofree char *copy = xstrdup(text);
    char *rest = NULL;
    for (char *rule = strtok_r(copy, ", ", &rest); rule; rule = strtok_r(NULL, ", ", &rest))
        if (rules_parse(rules, rule, err) < 0)
            return error_result(err);
    return 0;
}

static int store(const struct lease *lease, const struct rules *rules, bool applied, struct error *err)
{
    autofree char *text = allow_format(rules);
    return store_set_allow(lease->manager->store, lease->id, text, applied, err);
}

static void reply(struct rpc_call *call, const struct lease *lease)
{
    struct lease_message described;
    PROTO(AllowResponse) response = PROTO_INIT(ALLOW_RESPONSE);
    response.lease = lease_describe(lease, &described);
    rpc_call_reply(call, &response);
}

static void drop_first(struct lease *lease)
{
    autofree struct change *change = lease->changes;
    lease->changes = change->next;
    operation_abandon(&change->operation);
    rules_clear(&change->rules);
}

static void applied(void *context, const struct error *failure);

static void apply_first(struct lease *lease)
{
    static const struct operation_handler handler = {.done = applied};
    struct error err;
    while (lease->changes && lease->changes->call && store(lease, &lease->changes->rules, false, &err) < 0) {
        rpc_call_refuse(lease->changes->call, RPC_RESOURCE_EXHAUSTED, "store-failed", "%s", err.text);
        drop_first(lease);
    }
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
        sandbox_lost(managed_sandbox(lease->claim.sandbox)->generation, lease->id, WARMCELL_LOST_DIED,
                     message);
        return;
    }
    struct change *change = lease->changes;
    allow_set(lease, &change->rules);
    store(lease, &lease->rules, true, &(struct error){0}); /* else a later manager applies them once more */
    log_debug("sandbox %s has %zu allow rules now", lease->id, lease->rule_texts.count);
    audit_lease(lease, "allow", json_pack("{ss*}", "by", change->call ? change->by : NULL));
    if (change->call)
        reply(change->call, lease);
    drop_first(lease);
    apply_first(lease);
}

void allow_settle(struct lease *lease)
{
    lease->rules_unsure = false;
    if (!managed_sandbox(lease->claim.sandbox)->generation->assembly.policy)
        return;
    lease->changes = xcalloc(1, sizeof *lease->changes);
    rules_extend(&lease->changes->rules, rules_items(&lease->rules));
    apply_first(lease);
}

void allow_abandon(struct lease *lease)
{
    while (lease->changes) {
        if (lease->changes->call)
            lease_refuse_ended(lease->changes->call, lease);
        drop_first(lease);
    }
}

/* Takes the rules. */
static void enqueue(struct rpc_call *call, const struct caller *caller, struct lease *lease,
                    struct rules *rules)
{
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
    **end = (struct change){.call = call, .rules = *rules};
    snprintf((*end)->by, sizeof(*end)->by, "%s", caller->name);
    *rules = (struct rules){0};
    if (!waiting)
        apply_first(lease);
}

void serve_allow(struct rpc_call *call, const void *message, void *caller)
{
    const PROTO(AllowRequest) *request = message;
    struct lease *lease = lease_find_guarded(call, caller, request->id, request->lease_token);
    if (!lease)
        return;
    const struct generation *generation = managed_sandbox(lease->claim.sandbox)->generation;
    autorules struct rules rules = {0};
    struct error err;
    if (rules_parse_all(&rules, (const char *const *)request->allow, request->n_allow, &err) < 0)
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "%s", err.text);
    else if (allow_check(generation, &rules, &lease->rules, &err) < 0)
        rpc_call_refuse(call, RPC_FAILED_PRECONDITION, "not-permitted", "%s", err.text);
    else if (!generation->assembly.policy)
        reply(call, lease);
    else
        enqueue(call, caller, lease, &rules);
}
