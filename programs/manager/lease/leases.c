/* Leases: their beginning and end, and the memory of why the latest ones ended. */
#include <stdio.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/tree.h"
#include "programs/manager/internal.h"

enum {
    REMEMBERED_LEASES = 1024
};

/* A call that is answered when its lease has ended, or when its sandbox is gone. */
struct waiter {
    struct rpc_call *call;
    bool until_gone;
    LIST_ENTRY(waiter) link;
};

/* Both of the engine's names start with the caller's, so nobody can take or disturb another's key or request.
 */
struct lease *lease_new(struct managed_pool *pool, const char *owner, const char *agent, const char *key_id,
                        const char *request_hash)
{
    struct lease *lease = xmalloc(sizeof *lease);
    *lease = (struct lease){.claim.request = xformat("%s\n%s", owner, request_hash),
                            .manager = pool->manager,
                            .pool_name = xstrdup(pool->name),
                            .owner = xstrdup(owner)};
    snprintf(lease->request_hash.text, sizeof lease->request_hash.text, "%s", request_hash);
    if (agent) {
        lease->agent = xstrdup(agent);
        lease->key_id = xstrdup(key_id);
        lease->claim.key = xformat("%s\n%s\n%s", owner, agent, key_id);
    }
    return lease;
}

PROTO(Lease) * lease_describe(const struct lease *lease, struct lease_message *message)
{
    *message = (struct lease_message){PROTO_INIT(LEASE), PROTO_INIT(SANDBOX_KEY)};
    message->key.agent = lease->agent;
    message->key.id = lease->key_id;

    PROTO(Lease) *described = &message->lease;
    described->id = (char *)lease->id;
    described->pool = lease->pool_name;
    described->key = lease->agent ? &message->key : NULL;
    described->owner = lease->owner;
    described->isolation = (char *)lease->isolation;
    described->claimed_at_us = lease->granted_at;
    described->expires_at_us = manager_utc(lease->manager, lease->claim.expires_at);
    described->end_reason = (char *)lease->end_reason;
    described->end_message = lease->end_message;
    described->n_allow = lease->rule_texts.count;
    described->allow = lease->rule_texts.items;
    return described;
}

void lease_begin(struct lease *lease)
{
    managed_sandbox(lease->claim.sandbox)->lease = lease;
    tree_add(&lease->manager->leases, lease->id, by_text);
    TAILQ_INSERT_TAIL(&lease->manager->in_force, lease, link);
}

void lease_answer(struct rpc_call *call, const struct lease *lease, bool is_release)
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
        lease_answer(waiter->call, lease, waiter->until_gone);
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

void lease_await(struct rpc_call *call, struct lease *lease, bool until_gone)
{
    struct waiter *waiter = xmalloc(sizeof *waiter);
    *waiter = (struct waiter){.call = call, .until_gone = until_gone};
    LIST_INSERT_HEAD(&lease->waiters, waiter, link);
    rpc_call_listen(call, &(struct rpc_call_events){.cancelled = waiter_left}, waiter);
}

void leases_extend(struct manager *manager, int64_t time)
{
    int64_t now = manager_now(manager);
    struct lease *lease = NULL;
    TAILQ_FOREACH (lease, &manager->in_force, link)
        engine_renew(&lease->claim, time, true, now);
}

void lease_note_loss(struct lease *lease, uint32_t reason, const char *message)
{
    static const char *const ends[][2] = {
        [WARMCELL_LOST_DIED] = {"died", "it died"},
        [WARMCELL_LOST_OUT_OF_MEMORY] = {"out-of-memory", "it ran out of memory"},
        [WARMCELL_LOST_HUNG] = {"hung", "it hung"}};
    const char *const *end = ends[reason && reason < ARRAY_SIZE(ends) ? reason : WARMCELL_LOST_DIED];
    lease->end_reason = end[0];
    lease->end_message = xformat("%s: %.800s", end[1], message);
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
           "pool \"%s\": sandbox %s of %s has ended: %s", lease->pool_name, lease->id, lease->owner,
           lease->end_message);

    meters_count_end(&managed(lease->claim.pool)->meters, lease->end_reason);
    audit_lease(lease, "end",
                json_pack("{ss so ss*}", "reason", lease->end_reason, "message",
                          audit_text(lease->end_message), "by", lease->ended_by));
    struct error err;
    if (store_remove_lease(lease->manager->store, lease->id, &err) < 0) /* a restart finds its sandbox gone */
        log_warning("%s", err.text);
    lease->ended = true;
    sandbox_tear_down(&sandbox_find(lease->manager, lease->id)->sandbox);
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
    free(lease->pool_name);
    free(lease->owner);
    free(lease->credentials.groups.items);
    free(lease->ended_by);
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

void lease_refuse_ended(struct rpc_call *call, const struct lease *lease)
{
    if (lease->end_reason)
        rpc_call_refuse(call, RPC_NOT_FOUND, lease->end_reason, "sandbox %s has ended: %s", lease->id,
                        lease->end_message);
    else
        rpc_call_refuse(call, RPC_UNAVAILABLE, "stopping", "the manager is stopping");
}

void lease_let_go(struct lease *lease)
{
    for (struct waiter *waiter = LIST_FIRST(&lease->waiters), *next = NULL; waiter; waiter = next) {
        next = LIST_NEXT(waiter, link);
        rpc_call_refuse(waiter->call, RPC_UNAVAILABLE, "stopping", "the manager is stopping");
        free(waiter);
    }
    allow_abandon(lease);
    denied_abandon(lease);
    if (!lease->end_reason) {
        access_count(managed(lease->claim.pool), lease->owner, -1);
        TAILQ_REMOVE(&lease->manager->in_force, lease, link);
    }
    tree_remove(&lease->manager->leases, lease->id, by_text);
    lease_free(lease);
}
