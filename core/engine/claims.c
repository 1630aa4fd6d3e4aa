/* Claims from arrival to the end of their leases: the queue, keys, repeated requests and expiry. */
#include "core/engine/internal.h"
#include "lib/base/tree.h"

/* So that one claim that can never bind does not use up the whole pool. */
enum {
    MAX_FAILED_BINDS = 5
};

static void ran_out(struct timer *timer)
{
    struct claim *claim = CONTAINER_OF(timer, struct claim, timer);
    struct pool *pool = claim->pool;
    claim_end(claim, claim->sandbox ? OUTCOME_EXPIRED : OUTCOME_TIMED_OUT);
    pool_settle(pool);
}

/* `later` is the claim to stand before, or NULL for the end. */
static void enqueue(struct claim *claim, struct claim *later)
{
    struct pool *pool = claim->pool;
    if (later)
        TAILQ_INSERT_BEFORE(later, claim, link);
    else
        TAILQ_INSERT_TAIL(&pool->queue, claim, link);
    pool->waiting++;
    timer_set(&pool->engine->timers, &claim->timer, claim->deadline, ran_out);
}

static void dequeue(struct claim *claim)
{
    TAILQ_REMOVE(&claim->pool->queue, claim, link);
    claim->pool->waiting--;
    timer_clear(&claim->pool->engine->timers, &claim->timer);
}

struct claim *queue_take(struct pool *pool)
{
    struct claim *claim = TAILQ_FIRST(&pool->queue);
    dequeue(claim);
    return claim;
}

void claim_retry(struct claim *claim)
{
    struct claim *later = TAILQ_FIRST(&claim->pool->queue);
    while (later && later->arrival < claim->arrival)
        later = TAILQ_NEXT(later, link);
    enqueue(claim, later);
    /* A bind that failed at once is worth another try even for a claim that would not wait. */
    if (++claim->failed_binds == MAX_FAILED_BINDS ||
        claim->pool->engine->now > time_after(claim->deadline, SECOND))
        claim_end(claim, OUTCOME_POOL_FAILED);
}

void claim_end(struct claim *claim, enum outcome outcome)
{
    struct engine *engine = claim->pool->engine;
    timer_clear(&engine->timers, &claim->timer);
    if (claim->key)
        tree_remove(&engine->keys, &claim->key, by_text_pointer);
    if (claim->request)
        tree_remove(&engine->requests, &claim->request, by_text_pointer);
    if (claim->sandbox)
        sandbox_destroy(claim->sandbox);
    else
        dequeue(claim);
    engine->actions->end(claim, outcome);
}

static struct claim *holder_of_key(struct engine *engine, const char *key)
{
    void *found = key ? tree_find(&engine->keys, &key, by_text_pointer) : NULL;
    return found ? CONTAINER_OF(found, struct claim, key) : NULL;
}

static struct claim *attempt_of_request(struct engine *engine, const char *request)
{
    void *found = request ? tree_find(&engine->requests, &request, by_text_pointer) : NULL;
    return found ? CONTAINER_OF(found, struct claim, request) : NULL;
}

unsigned engine_count_displaced(const struct pool *pool, const struct claim *claim)
{
    const struct claim *earlier = attempt_of_request(pool->engine, claim->request);
    const struct claim *holder = holder_of_key(pool->engine, claim->key);
    return (earlier && earlier->pool == pool) + (holder && holder != earlier && holder->pool == pool);
}

/* The pools of those that it replaces need no settling: each had a claim that waited beside no ready sandbox,
 * or has a sandbox whose end will settle it. */
static void enrol(struct pool *pool, struct claim *claim)
{
    struct engine *engine = pool->engine;
    struct claim *earlier = attempt_of_request(engine, claim->request);
    struct claim *holder = holder_of_key(engine, claim->key);
    if (earlier)
        claim_end(earlier, OUTCOME_REPLACED);
    if (holder && holder != earlier)
        claim_end(holder, OUTCOME_REPLACED);

    claim->pool = pool;
    claim->arrival = ++engine->arrivals;
    if (claim->key)
        tree_add(&engine->keys, &claim->key, by_text_pointer);
    if (claim->request)
        tree_add(&engine->requests, &claim->request, by_text_pointer);
}

enum outcome engine_claim(struct pool *pool, struct claim *claim, int64_t now)
{
    struct engine *engine = pool->engine;
    EVENT(engine, now);
    struct claim *earlier = attempt_of_request(engine, claim->request);
    struct claim *holder = holder_of_key(engine, claim->key);
    if (engine->stopping)
        return OUTCOME_STOPPED;
    if (earlier && claim->attempt <= earlier->attempt)
        return OUTCOME_STALE_ATTEMPT;
    bool gives_way =
        holder && holder->unconfirmed && holder->sandbox && holder->sandbox->state == SANDBOX_LEASED;
    if (holder && holder != earlier && !claim->replace && !gives_way)
        return OUTCOME_KEY_IN_USE;
    if (pool->waiting >= MAX_WAITING_CLAIMS && !pool->limits.endless_queue)
        return OUTCOME_QUEUE_FULL;

    enrol(pool, claim);
    pool->total.claims++;
    pool->total.hits += pool->count[SANDBOX_READY] > 0;
    estimate_note_claim(pool);
    enqueue(claim, NULL);
    pool_settle(pool);
    return OUTCOME_ACCEPTED;
}

static void expire_at(struct claim *lease, int64_t when)
{
    lease->expires_at = when;
    timer_set(&lease->pool->engine->timers, &lease->timer, when, ran_out);
}

void engine_bound(struct sandbox *sandbox, int64_t now)
{
    struct engine *engine = sandbox->pool->engine;
    EVENT(engine, now);
    state_move(sandbox, SANDBOX_LEASED);
    if (!sandbox->pool->starts_fail)
        sandbox->pool->failures = 0;
    expire_at(sandbox->claim, time_after(engine->now, sandbox->claim->ttl));
    engine->actions->grant(sandbox->claim);
}

void engine_adopt(struct pool *pool, struct sandbox *sandbox, struct claim *lease, int64_t expires_at,
                  int64_t now)
{
    EVENT(pool->engine, now);
    enrol(pool, lease);
    state_begin(pool, sandbox, SANDBOX_LEASED);
    sandbox->claim = lease;
    lease->sandbox = sandbox;
    expire_at(lease, expires_at);
}

void engine_renew(struct claim *lease, int64_t ttl, bool never_shorten, int64_t now)
{
    EVENT(lease->pool->engine, now);
    int64_t when = time_after(lease->pool->engine->now, ttl);
    if (!never_shorten || when > lease->expires_at)
        expire_at(lease, when);
}

void engine_end(struct claim *claim, enum outcome outcome, int64_t now)
{
    struct pool *pool = claim->pool;
    EVENT(pool->engine, now);
    claim_end(claim, outcome);
    pool_settle(pool);
}
