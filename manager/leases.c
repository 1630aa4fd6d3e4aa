/* Leases: the calls on one, and the memory of why the latest ones ended. */
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "base/tree.h"
#include "manager/internal.h"

enum {
    REMEMBERED_LEASES = 1024
};

/* A call that is answered when its lease has ended, or when its sandbox is gone. */
struct waiter {
    struct rpc_call *call;
    bool until_gone;
    LIST_ENTRY(waiter) link;
};

PROTO(Lease) * lease_describe(const struct lease *lease, struct lease_message *message)
{
    const struct assembly *assembly = &managed(lease->claim.pool)->assembly;
    *message = (struct lease_message){PROTO_INIT(LEASE), PROTO_INIT(SANDBOX_KEY)};
    message->key.agent = lease->agent;
    message->key.id = lease->key_id;

    PROTO(Lease) *described = &message->lease;
    described->id = (char *)lease->id;
    described->pool = assembly->config->name;
    described->key = lease->agent ? &message->key : NULL;
    described->owner = lease->owner;
    described->isolation = (char *)assembly_isolation(assembly);
    described->claimed_at_us = lease->granted_at;
    described->expires_at_us = manager_utc(lease->manager, lease->claim.expires_at);
    described->end_reason = (char *)lease->end_reason;
    described->end_message = lease->end_message;
    described->n_allow = lease->rule_texts.count;
    described->allow = lease->rule_texts.items;
    return described;
}

bool lease_check_ttl(struct rpc_call *call, const struct managed_pool *pool, int64_t *ttl)
{
    if (!*ttl)
        *ttl = pool->assembly.config->lease;
    if (*ttl >= MIN_LEASE && *ttl <= MAX_LEASE)
        return true;
    rpc_call_fail(call, RPC_INVALID_ARGUMENT, "a lease lasts from %s to %s", format_duration(MIN_LEASE).text,
                  format_duration(MAX_LEASE).text);
    return false;
}

void lease_begin(struct lease *lease, const char *id)
{
    snprintf(lease->id, sizeof lease->id, "%s", id);
    random_hex(lease->token, sizeof lease->token - 1);
    lease->granted_at = clock_utc();
    tree_add(&lease->manager->leases, lease->id, by_text);
    TAILQ_INSERT_TAIL(&lease->manager->in_force, lease, link);
}

static void answer(struct rpc_call *call, const struct lease *lease, bool is_release)
{
    struct lease_message described;
    PROTO(GetLeaseResponse) response = PROTO_INIT(GET_LEASE_RESPONSE);
    response.lease = lease_describe(lease, &described);
    if (is_release)
        rpc_call_reply(call, &(PROTO(ReleaseResponse))PROTO_INIT(RELEASE_RESPONSE));
    else
        rpc_call_reply(call, &response);
}

static void answer_waiters(struct lease *lease)
{
    for (struct waiter *waiter = LIST_FIRST(&lease->waiters), *next = NULL; waiter; waiter = next) {
        next = LIST_NEXT(waiter, link);
        if (waiter->until_gone && !lease->gone)
            continue;
        answer(waiter->call, lease, waiter->until_gone);
        LIST_REMOVE(waiter, link);
        free(waiter);
    }
}

static void waiter_left(void *context)
{
    autofree struct waiter *waiter = context;
    LIST_REMOVE(waiter, link);
    rpc_call_fail(waiter->call, RPC_CANCELLED, "the caller left");
}

static void answer_later(struct rpc_call *call, struct lease *lease, bool until_gone)
{
    struct waiter *waiter = xmalloc(sizeof *waiter);
    *waiter = (struct waiter){.call = call, .until_gone = until_gone};
    LIST_INSERT_HEAD(&lease->waiters, waiter, link);
    rpc_call_listen(call, &(struct rpc_call_events){.cancelled = waiter_left}, waiter);
}

void lease_note_loss(struct lease *lease, uint32_t reason, const char *message)
{
    bool out_of_memory = reason == WARMCELL_LOST_OUT_OF_MEMORY;
    lease->end_reason = out_of_memory ? "out-of-memory" : "died";
    lease->end_message = xformat("%s: %.800s", out_of_memory ? "it ran out of memory" : "it died", message);
    text_make_printable(lease->end_message);
}

void lease_end(struct lease *lease, enum outcome outcome)
{
    static const struct {
        const char *reason;
        const char *message;
    } ends[] = {
        [OUTCOME_REPLACED] = {"replaced", "a later claim replaced it"},
        [OUTCOME_RELEASED] = {"released", "it was released"},
        [OUTCOME_EXPIRED] = {"expired", "its lease expired"},
        [OUTCOME_LOST] = {"died", "it died"},
        [OUTCOME_STOPPED] = {"stopped", "its manager stopped"},
    };
    if (!lease->end_reason) {
        lease->end_reason = ends[outcome].reason;
        lease->end_message = xstrdup(ends[outcome].message);
    }
    log_at(outcome == OUTCOME_RELEASED ? LEVEL_DEBUG : LEVEL_INFO,
           "pool \"%s\": sandbox %s of %s has ended: %s", managed(lease->claim.pool)->assembly.config->name,
           lease->id, lease->owner, lease->end_message);
    TAILQ_REMOVE(&lease->manager->in_force, lease, link);
    answer_waiters(lease);
    allow_abandon(lease);
    denied_abandon(lease);
    allow_set(lease, &(struct rules){0});
}

void lease_free(struct lease *lease)
{
    free((char *)lease->claim.key);
    free((char *)lease->claim.request);
    free(lease->owner);
    free(lease->agent);
    free(lease->key_id);
    free(lease->end_message);
    free(lease->public_host);
    rules_clear(&lease->rules);
    strv_clear(&lease->rule_texts);
    free(lease);
}

static void forget_all_but(struct manager *manager, size_t count)
{
    for (struct lease *oldest = TAILQ_FIRST(&manager->ended), *next = NULL; manager->ended_count > count;
         oldest = next) {
        next = TAILQ_NEXT(oldest, link);
        TAILQ_REMOVE(&manager->ended, oldest, link);
        manager->ended_count--;
        tree_remove(&manager->leases, oldest->id, by_text);
        lease_free(oldest);
    }
}

void lease_sandbox_gone(struct lease *lease)
{
    lease->gone = true;
    answer_waiters(lease);
    TAILQ_INSERT_TAIL(&lease->manager->ended, lease, link);
    lease->manager->ended_count++;
    forget_all_but(lease->manager, REMEMBERED_LEASES);
}

void leases_clear(struct manager *manager)
{
    forget_all_but(manager, 0);
}

struct lease *lease_find(struct rpc_call *call, const struct caller *caller, const char *id,
                         const char *token)
{
    char *found = tree_find(&caller->manager->leases, id, by_text);
    struct lease *lease = found ? CONTAINER_OF(found, struct lease, id) : NULL;
    if (!lease)
        rpc_call_fail(call, RPC_NOT_FOUND,
                      "the manager has no lease %.64s; `warmcell list` shows those in force", id);
    else if (!caller->is_operator && !secrets_equal(token, lease->token))
        rpc_call_fail(call, RPC_PERMISSION_DENIED,
                      "sandbox %s takes its lease token, which is in its handle, or an operator", id);
    else
        return lease;
    return NULL;
}

void lease_refuse_ended(struct rpc_call *call, const struct lease *lease)
{
    rpc_call_fail(call, RPC_NOT_FOUND, "sandbox %s has ended: %s", lease->id, lease->end_message);
}

struct lease *lease_find_in_force(struct rpc_call *call, const struct caller *caller, const char *id,
                                  const char *token)
{
    struct lease *lease = lease_find(call, caller, id, token);
    if (lease && lease->end_reason)
        lease_refuse_ended(call, TAKE(lease));
    return lease;
}

void serve_renew(struct rpc_call *call, const void *message, void *caller)
{
    const PROTO(RenewRequest) *request = message;
    struct lease *lease = lease_find_in_force(call, caller, request->id, request->lease_token);
    int64_t ttl = request->ttl_us;
    if (!lease || !lease_check_ttl(call, managed(lease->claim.pool), &ttl))
        return;
    engine_renew(&lease->claim, ttl, request->never_shorten, manager_now(lease->manager));
    struct lease_message described;
    PROTO(RenewResponse) response = PROTO_INIT(RENEW_RESPONSE);
    response.lease = lease_describe(lease, &described);
    rpc_call_reply(call, &response);
}

void serve_release(struct rpc_call *call, const void *message, void *caller)
{
    const PROTO(ReleaseRequest) *request = message;
    struct lease *lease = lease_find(call, caller, request->id, request->lease_token);
    if (!lease)
        return;
    if (!lease->end_reason)
        engine_end(&lease->claim, OUTCOME_RELEASED, manager_now(lease->manager));
    if (request->wait_until_gone && !lease->gone)
        answer_later(call, lease, true);
    else
        answer(call, lease, true);
}

void serve_get_lease(struct rpc_call *call, const void *message, void *caller)
{
    const PROTO(GetLeaseRequest) *request = message;
    struct lease *lease = lease_find(call, caller, request->id, request->lease_token);
    if (lease && request->wait_until_ended && !lease->end_reason)
        answer_later(call, lease, false);
    else if (lease)
        answer(call, lease, false);
}
