/* The control loop of one pool, and the events of its sandboxes. */
#include <stdio.h>
#include <sys/param.h>

#include "core/engine/internal.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define FIRST_BACK_OFF (100 * MILLISECOND)
#define LONGEST_BACK_OFF (10 * SECOND)
#define BIND_TIMEOUT (10 * SECOND)

void pool_report(struct pool *pool, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(pool->last_error, sizeof pool->last_error, format, arguments);
    va_end(arguments);
    text_make_printable(pool->last_error);
    pool->last_error_at = pool->engine->now;
    pool->engine->actions->problem(pool);
}

void sandbox_destroy(struct sandbox *sandbox)
{
    if (sandbox->claim)
        sandbox->claim->sandbox = NULL;
    sandbox->claim = NULL;
    state_move(sandbox, SANDBOX_DESTROYING);
    sandbox->pool->engine->actions->destroy(sandbox);
}

static void back_off_passed(struct timer *timer)
{
    pool_settle(CONTAINER_OF(timer, struct pool, back_off));
}

/* Starts that fail together count once, so that the delay doubles with each round of them. */
static void back_off(struct pool *pool)
{
    if (pool->engine->now - pool->failed_at > 3 * LONGEST_BACK_OFF && !pool->starts_fail)
        pool->failures = 0;
    pool->failed_at = pool->engine->now;
    if (pool->back_off.position)
        return;
    int64_t delay = MIN(FIRST_BACK_OFF << MIN(pool->failures, 16), LONGEST_BACK_OFF);
    pool->failures++;
    timer_set(&pool->engine->timers, &pool->back_off, pool->engine->now + delay, back_off_passed);
}

static void sandbox_fail(struct sandbox *sandbox, const char *message)
{
    static const char *const what[] = {
        [SANDBOX_PROVISIONING] = "a sandbox did not start",
        [SANDBOX_READY] = "a ready sandbox was lost",
        [SANDBOX_BINDING] = "a sandbox could not be handed over",
    };
    struct pool *pool = sandbox->pool;
    struct claim *claim = sandbox->claim;
    if (sandbox->state == SANDBOX_LEASED) {
        claim_end(claim, OUTCOME_LOST);
    } else if (sandbox->state < SANDBOX_LEASED) {
        pool->total.failed += sandbox->state == SANDBOX_PROVISIONING;
        pool_report(pool, "%s: %s", what[sandbox->state], message);
        back_off(pool);
        pool->starts_fail |= sandbox->state == SANDBOX_PROVISIONING;
        sandbox_destroy(sandbox);
        if (claim)
            claim_retry(claim);
        while (pool->limits.fail_fast && pool->waiting)
            claim_end(TAILQ_FIRST(&pool->queue), OUTCOME_POOL_FAILED);
    }
    pool_settle(pool);
}

static void sandbox_timed_out(struct timer *timer)
{
    struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, timer);
    int64_t timeout = sandbox->state == SANDBOX_BINDING ? BIND_TIMEOUT : sandbox->pool->limits.start_timeout;
    autofree char *message = xformat("it took longer than %s", format_duration(timeout).text);
    sandbox_fail(sandbox, message);
}

static void hand_over(struct pool *pool)
{
    struct engine *engine = pool->engine;
    struct sandbox *sandbox = TAILQ_FIRST(&pool->sandboxes[SANDBOX_READY]);
    struct claim *claim = queue_take(pool);
    state_move(sandbox, SANDBOX_BINDING);
    sandbox->claim = claim;
    claim->sandbox = sandbox;
    timer_set(&engine->timers, &sandbox->timer, engine->now + BIND_TIMEOUT, sandbox_timed_out);
    engine->actions->bind(sandbox, claim);
}

static bool needs_start(const struct pool *pool)
{
    uint32_t starting = pool->count[SANDBOX_PROVISIONING];
    int64_t stock = (int64_t)pool->count[SANDBOX_READY] + starting - pool->waiting;
    /* While starts fail, one at a time finds out whether they work again. Older ones may just hang. */
    const struct sandbox *newest = TAILQ_LAST(&pool->sandboxes[SANDBOX_PROVISIONING], sandbox_list);
    bool probing = pool->starts_fail && newest && newest->created_at >= pool->failed_at;
    return pool->open && !pool->back_off.position && !probing && stock < pool->target &&
           starting < pool->limits.max_starting && pool_size(pool) < pool->limits.capacity;
}

static void start(struct pool *pool)
{
    struct engine *engine = pool->engine;
    struct sandbox *sandbox = engine->actions->create(pool);
    state_begin(pool, sandbox, SANDBOX_PROVISIONING);
    pool->total.created++;
    timer_set(&engine->timers, &sandbox->timer, time_after(engine->now, pool->limits.start_timeout),
              sandbox_timed_out);
}

void pool_settle(struct pool *pool)
{
    while (pool->waiting && pool->count[SANDBOX_READY])
        hand_over(pool);
    while (pool->count[SANDBOX_READY] > pool->discard_above) {
        pool->total.discarded++;
        sandbox_destroy(TAILQ_FIRST(&pool->sandboxes[SANDBOX_READY]));
    }
    while (needs_start(pool))
        start(pool);
}

void engine_open(struct pool *pool, int64_t now)
{
    EVENT(pool->engine, now);
    if (pool->engine->stopping)
        return;
    pool->open = true;
    estimate_start(pool);
    pool_settle(pool);
}

void engine_shut(struct pool *pool, int64_t now)
{
    EVENT(pool->engine, now);
    pool->open = pool->starts_fail = false;
    pool->failures = 0;
    timer_clear(&pool->engine->timers, &pool->back_off);
    for (int state = SANDBOX_PROVISIONING; state <= SANDBOX_READY; state++)
        while (pool->count[state])
            sandbox_destroy(TAILQ_FIRST(&pool->sandboxes[state]));
}

void engine_resize(struct pool *pool, struct pool_limits limits, int64_t now)
{
    EVENT(pool->engine, now);
    pool->limits = limits;
    pool->target = MAX(MIN(pool->target, MIN(limits.max, limits.capacity)), limits.min);
    pool->discard_above = MAX(MIN(pool->discard_above, limits.max), pool->target);
    estimate_start(pool);
    pool_settle(pool);
}

void engine_orphan(struct pool *pool, struct sandbox *sandbox, int64_t now)
{
    EVENT(pool->engine, now);
    sandbox->orphan = true;
    state_begin(pool, sandbox, SANDBOX_PROVISIONING);
    sandbox_destroy(sandbox);
}

void engine_problem(struct pool *pool, const char *message, int64_t now)
{
    EVENT(pool->engine, now);
    pool_report(pool, "%s", message);
}

void engine_ready(struct sandbox *sandbox, int64_t now)
{
    struct pool *pool = sandbox->pool;
    EVENT(pool->engine, now);
    state_move(sandbox, SANDBOX_READY);
    sandbox->ready_at = pool->engine->now;
    if (pool->starts_fail) { /* a start that works says nothing about sandboxes that die when ready */
        pool->starts_fail = false;
        pool->failures = 0;
        timer_clear(&pool->engine->timers, &pool->back_off);
    }
    if (!sandbox->untimed)
        estimate_note_ready(pool, sandbox->ready_at - sandbox->created_at);
    pool_settle(pool);
}

void engine_failed(struct sandbox *sandbox, const char *message, int64_t now)
{
    EVENT(sandbox->pool->engine, now);
    sandbox_fail(sandbox, message);
}

void engine_gone(struct sandbox *sandbox, int64_t now)
{
    struct pool *pool = sandbox->pool;
    EVENT(pool->engine, now);
    state_move(sandbox, SANDBOX_GONE);
    pool->total.destroyed += !sandbox->orphan;
    pool_settle(pool);
}
