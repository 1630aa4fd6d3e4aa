/* The engine's side of an estimator: when it is called, what it sees, and what becomes of its answer. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "core/engine/internal.h"

#define SHORTEST_PAUSE MILLISECOND
#define PAUSE_AFTER_FAILURE SECOND
#define TIMEOUT (10 * SECOND)

enum {
    MAX_SAMPLES = 1 << 20,
    LARGEST_TARGET = 1000000, /* even in a pool with no `max` */
};

static void add_sample(struct samples *samples, int64_t value)
{
    if (samples->count == MAX_SAMPLES)
        return;
    if (samples->count == samples->capacity) {
        samples->capacity = MAX(16, samples->capacity * 2);
        samples->values = xrealloc(samples->values, samples->capacity, sizeof *samples->values);
    }
    samples->values[samples->count++] = value;
}

static void hand_samples(struct samples *gathered, struct samples *seen)
{
    struct samples spare = {.values = seen->values, .capacity = seen->capacity};
    *seen = *gathered;
    *gathered = spare;
}

static void observe(struct pool *pool)
{
    const struct engine *engine = pool->engine;
    __typeof__(pool->estimate) *estimate = &pool->estimate;
    hand_samples(&estimate->claim_times, &estimate->seen_claims);
    hand_samples(&estimate->lead_times, &estimate->seen_leads);
    estimate->seen_ages.count = 0;
    const struct sandbox *sandbox = NULL;
    TAILQ_FOREACH (sandbox, &pool->sandboxes[SANDBOX_PROVISIONING], link)
        add_sample(&estimate->seen_ages, engine->now - sandbox->created_at);

    estimate->observation = (struct warmcell_observation){
        .size = sizeof estimate->observation,
        .applied_target = pool->target,
        .now = engine->now,
        .utc_at_zero = engine->utc_at_zero,
        .ready = pool->count[SANDBOX_READY],
        .provisioning = pool->count[SANDBOX_PROVISIONING],
        .waiting = pool->waiting,
        .leased = pool->count[SANDBOX_BINDING] + pool->count[SANDBOX_LEASED],
        .total_claims = pool->total.claims,
        .total_hits = pool->total.hits,
        .total_created = pool->total.created,
        .total_destroyed = pool->total.destroyed,
        .total_discarded = pool->total.discarded,
        .total_failed = pool->total.failed,
        .hit_goal = pool->limits.hit_goal,
        .min = pool->limits.min,
        .max = pool->limits.max,
        .max_starting = pool->limits.max_starting,
        .capacity = pool->limits.capacity,
        .claim_times = estimate->seen_claims.values,
        .lead_times = estimate->seen_leads.values,
        .start_ages = estimate->seen_ages.values,
        .claim_count = estimate->seen_claims.count,
        .lead_time_count = estimate->seen_leads.count,
        .start_age_count = estimate->seen_ages.count,
    };
}

/* Every error is counted, but only the first of a run is reported. */
static void count_error(struct pool *pool, const char *message)
{
    pool->total.estimator_errors++;
    if (!pool->estimate.failing)
        pool_report(pool, "the estimator failed, so the target stays at %u: %s", pool->target, message);
    pool->estimate.failing = true;
}

static void overdue(struct timer *timer)
{
    count_error(CONTAINER_OF(timer, struct pool, estimate.timer), "it has not answered for 10s");
}

static void call(struct timer *timer)
{
    struct pool *pool = CONTAINER_OF(timer, struct pool, estimate.timer);
    observe(pool);
    pool->estimate.running = true;
    pool->estimate.outdated = false;
    pool->estimate.woken_by = 0;
    timer_set(&pool->engine->timers, timer, pool->engine->now + TIMEOUT, overdue);
    pool->engine->actions->estimate(pool, &pool->estimate.observation);
}

static void schedule(struct pool *pool, int64_t when)
{
    if (pool->open)
        timer_set(&pool->engine->timers, &pool->estimate.timer, when, call);
}

void estimate_start(struct pool *pool)
{
    pool->estimate.outdated = pool->estimate.running;
    if (!pool->estimate.running)
        schedule(pool, pool->engine->now);
}

void engine_new_estimator(struct pool *pool, int64_t now)
{
    EVENT(pool->engine, now);
    pool->estimate.running = pool->estimate.failing = false;
    pool->estimate.decision = (struct warmcell_decision){0};
    timer_clear(&pool->engine->timers, &pool->estimate.timer);
    estimate_start(pool);
}

static void wake(struct pool *pool, uint32_t event)
{
    pool->estimate.woken_by |= event;
    if (!pool->estimate.running && !pool->estimate.failing && (pool->estimate.decision.wake_on & event))
        schedule(pool, pool->engine->now);
}

void estimate_note_claim(struct pool *pool)
{
    add_sample(&pool->estimate.claim_times, pool->engine->now);
    wake(pool, WARMCELL_WAKE_ON_CLAIM);
}

void estimate_note_ready(struct pool *pool, int64_t lead_time)
{
    add_sample(&pool->estimate.lead_times, lead_time);
    wake(pool, WARMCELL_WAKE_ON_READY);
}

struct warmcell_decision engine_blank_decision(const struct warmcell_observation *observation)
{
    return (struct warmcell_decision){.size = sizeof(struct warmcell_decision),
                                      .target = observation->applied_target,
                                      .discard_above = INFINITY,
                                      .next_call = WARMCELL_NEVER};
}

static uint32_t clamp(double value, uint32_t lowest, uint32_t highest)
{
    return (uint32_t)fmax(fmin(ceil(value), highest), lowest);
}

static void keep_decision(struct warmcell_decision *kept, const struct warmcell_decision *decision)
{
    *kept = *decision;
    kept->number_count = 0;
    for (uint32_t i = 0; i < MIN(decision->number_count, WARMCELL_MAX_NUMBERS); i++) {
        struct warmcell_number number = decision->numbers[i];
        number.name[sizeof number.name - 1] = '\0';
        size_t length = strspn(number.name, WARMCELL_NUMBER_NAME_CHARACTERS);
        if (length && !number.name[length] && isfinite(number.value))
            kept->numbers[kept->number_count++] = number;
    }
}

void engine_decided(struct pool *pool, const struct warmcell_decision *decision, const char *failure,
                    int64_t now)
{
    struct engine *engine = pool->engine;
    EVENT(engine, now);
    pool->estimate.running = false;
    timer_clear(&engine->timers, &pool->estimate.timer);
    if (!failure && (isnan(decision->target) || isnan(decision->discard_above)))
        failure = "its answer is not a number";
    if (failure) {
        count_error(pool, failure);
        schedule(pool, engine->now + PAUSE_AFTER_FAILURE);
        return;
    }

    const struct pool_limits *limits = &pool->limits;
    pool->estimate.failing = false;
    pool->total.estimator_errors += decision->target < 0 || decision->target > LARGEST_TARGET;
    pool->target =
        clamp(decision->target, limits->min, MIN(MIN(limits->max, limits->capacity), LARGEST_TARGET));
    pool->discard_above = clamp(floor(decision->discard_above), pool->target, limits->max);
    keep_decision(&pool->estimate.decision, decision);

    bool woken = pool->estimate.outdated || (pool->estimate.woken_by & decision->wake_on);
    schedule(pool, woken ? engine->now : MAX(decision->next_call, engine->now + SHORTEST_PAUSE));
    pool_settle(pool);
}

void estimate_clear(struct pool *pool)
{
    free(pool->estimate.claim_times.values);
    free(pool->estimate.lead_times.values);
    free(pool->estimate.seen_claims.values);
    free(pool->estimate.seen_leads.values);
    free(pool->estimate.seen_ages.values);
}
