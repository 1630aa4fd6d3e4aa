/* The engine as a whole: its pools, its time and its end. */
#include "core/engine/internal.h"
#include "lib/base/tree.h"

void engine_init(struct engine *engine, const struct engine_actions *actions, int64_t utc_at_zero)
{
    *engine = (struct engine){.actions = actions, .utc_at_zero = utc_at_zero};
    TAILQ_INIT(&engine->pools);
}

void engine_clear(struct engine *engine)
{
    struct pool *pool = NULL;
    TAILQ_FOREACH (pool, &engine->pools, link)
        estimate_clear(pool);
    tree_clear(&engine->keys);
    tree_clear(&engine->requests);
    free(engine->timers.heap);
}

void engine_add_pool(struct engine *engine, struct pool *pool, struct pool_limits limits)
{
    *pool =
        (struct pool){.engine = engine, .limits = limits, .target = limits.min, .discard_above = limits.max};
    for (int state = 0; state < SANDBOX_GONE; state++)
        TAILQ_INIT(&pool->sandboxes[state]);
    TAILQ_INIT(&pool->queue);
    TAILQ_INSERT_TAIL(&engine->pools, pool, link);
}

void engine_remove_pool(struct pool *pool)
{
    assert(!pool->open && !pool->waiting && !pool_size(pool));
    timer_clear(&pool->engine->timers, &pool->back_off);
    timer_clear(&pool->engine->timers, &pool->estimate.timer);
    estimate_clear(pool);
    TAILQ_REMOVE(&pool->engine->pools, pool, link);
}

int64_t engine_next_deadline(const struct engine *engine)
{
    const struct timer *first = timers_first(&engine->timers);
    return first ? first->when : NEVER;
}

void engine_tick(struct engine *engine, int64_t now)
{
    EVENT(engine, now);
    while (engine_next_deadline(engine) <= engine->now) {
        struct timer *timer = timers_first(&engine->timers);
        timer_clear(&engine->timers, timer);
        timer->fire(timer);
    }
}

static void stop_pool(struct pool *pool, enum sandbox_state last)
{
    pool->open = false;
    timer_clear(&pool->engine->timers, &pool->back_off);
    timer_clear(&pool->engine->timers, &pool->estimate.timer);
    while (pool->waiting)
        claim_end(TAILQ_FIRST(&pool->queue), OUTCOME_STOPPED);
    for (unsigned state = 0; state <= last; state++)
        while (pool->count[state]) {
            struct sandbox *sandbox = TAILQ_FIRST(&pool->sandboxes[state]);
            if (sandbox->claim)
                claim_end(sandbox->claim, OUTCOME_STOPPED);
            else
                sandbox_destroy(sandbox);
        }
}

static void stop(struct engine *engine, enum sandbox_state last, int64_t now)
{
    EVENT(engine, now);
    engine->stopping = true;
    struct pool *pool = NULL;
    TAILQ_FOREACH (pool, &engine->pools, link)
        stop_pool(pool, last);
}

void engine_stop(struct engine *engine, int64_t now)
{
    stop(engine, SANDBOX_LEASED, now);
}

void engine_stop_but_for_leases(struct engine *engine, int64_t now)
{
    stop(engine, SANDBOX_BINDING, now);
}
