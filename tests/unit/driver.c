#include "tests/unit/driver.h"

#include <stdio.h>
#include <string.h>

#include "tests/unit/check.h"

struct world world;

const struct pool_limits no_limits = {.max = WARMCELL_NO_LIMIT,
                                      .capacity = WARMCELL_NO_LIMIT,
                                      .max_starting = WARMCELL_NO_LIMIT,
                                      .hit_goal = 0.99,
                                      .start_timeout = NEVER};

static struct sandbox *on_create(struct pool *pool)
{
    assert_true(pool->open);
    assert_true(world.sandbox_count < MOST);
    return &world.sandboxes[world.sandbox_count++].sandbox;
}

static void on_bind(struct sandbox *sandbox, struct claim *claim)
{
    struct test_sandbox *taken = (struct test_sandbox *)sandbox;
    assert_int_equal(taken->binds++, 0); /* no reuse */
    assert_int_equal(taken->destroys, 0);
    assert_ptr_equal(sandbox->pool, claim->pool);
    ((struct test_claim *)claim)->sandbox = taken;

    /* FIFO on both sides, by our own records. */
    for (const struct test_sandbox *other = world.sandboxes; other < world.sandboxes + world.sandbox_count;
         other++)
        if (other->sandbox.pool == sandbox->pool && other->sandbox.state == SANDBOX_READY)
            assert_true(other->ready_order > taken->ready_order);
    for (const struct test_claim *earlier = world.claims; earlier < (struct test_claim *)claim; earlier++)
        if (earlier->claim.pool == claim->pool && !earlier->ended)
            assert_non_null(earlier->claim.sandbox);
}

static void on_grant(struct claim *claim)
{
    struct test_claim *ours = (struct test_claim *)claim;
    assert_false(ours->granted || ours->ended);
    ours->granted = true;
}

static void on_end(struct claim *claim, enum outcome outcome)
{
    struct test_claim *ours = (struct test_claim *)claim;
    assert_false(ours->ended);
    assert_true(!ours->sandbox || ours->sandbox->destroys == 1);
    assert_true(outcome != OUTCOME_EXPIRED || (ours->granted && world.now >= claim->expires_at));
    assert_true(outcome != OUTCOME_TIMED_OUT || (!ours->granted && world.now >= claim->deadline));
    ours->ended = true;
    ours->outcome = outcome;
}

static void on_destroy(struct sandbox *sandbox)
{
    assert_int_equal(((struct test_sandbox *)sandbox)->destroys++, 0);
}

static void on_estimate(struct pool *pool, const struct warmcell_observation *observation)
{
    assert_false(pool->estimate.outdated);
    assert_int_equal(observation->start_age_count, pool->count[SANDBOX_PROVISIONING]);
}

static void on_problem(struct pool *pool)
{
    assert_true(pool->last_error[0]);
}

void world_begin(struct pool_limits first, struct pool_limits second)
{
    static const struct engine_actions actions = {on_create,  on_bind,     on_grant,  on_end,
                                                  on_destroy, on_estimate, on_problem};
    memset(&world, 0, sizeof world);
    engine_init(&world.engine, &actions, WARMCELL_UNKNOWN_TIME);
    engine_add_pool(&world.engine, &world.pools[0], first);
    engine_add_pool(&world.engine, &world.pools[1], second);
    engine_open(&world.pools[0], 0);
    engine_open(&world.pools[1], 0);
    pass_time(0);
}

static void check_pool(const struct pool *pool)
{
    uint32_t count[SANDBOX_GONE + 1] = {0};
    uint32_t waiting = 0;
    uint32_t holding = 0;
    for (size_t i = 0; i < world.sandbox_count; i++)
        count[world.sandboxes[i].sandbox.state] += world.sandboxes[i].sandbox.pool == pool;
    for (const struct test_claim *claim = world.claims; claim < world.claims + world.claim_count; claim++)
        if (claim->claim.pool == pool && !claim->ended)
            ++*(claim->claim.sandbox ? &holding : &waiting);

    assert_memory_equal(count, pool->count, sizeof pool->count);
    assert_int_equal(waiting, pool->waiting);
    assert_int_equal(holding, count[SANDBOX_BINDING] + count[SANDBOX_LEASED]);
    assert_int_equal(pool->total.created - pool->total.destroyed, pool_size(pool));
    assert_false(waiting && count[SANDBOX_READY]);

    const struct pool_limits *limits = &pool->limits;
    assert_true(pool_size(pool) <= limits->capacity);
    assert_true(count[SANDBOX_PROVISIONING] <= limits->max_starting);
    assert_true(count[SANDBOX_READY] <= limits->max);
    assert_in_range(pool->target, limits->min, limits->max);

    bool held_back =
        !pool->open || pool->back_off.position || (pool->starts_fail && count[SANDBOX_PROVISIONING]) ||
        pool_size(pool) == limits->capacity || count[SANDBOX_PROVISIONING] == limits->max_starting;
    assert_true(held_back || count[SANDBOX_READY] + count[SANDBOX_PROVISIONING] >= pool->target + waiting);
}

void world_check(void)
{
    check_pool(&world.pools[0]);
    check_pool(&world.pools[1]);
}

void world_end(void)
{
    engine_stop(&world.engine, world.now);
    for (size_t i = 0; i < world.sandbox_count; i++) {
        assert_int_equal(world.sandboxes[i].destroys, 1);
        if (world.sandboxes[i].sandbox.state != SANDBOX_GONE)
            engine_gone(&world.sandboxes[i].sandbox, world.now);
    }
    for (size_t i = 0; i < world.claim_count; i++)
        assert_true(world.claims[i].ended);
    world_check();
    assert_int_equal(pool_size(&world.pools[0]) + pool_size(&world.pools[1]), 0);
    assert_true(engine_next_deadline(&world.engine) == NEVER);
    assert_null(world.engine.keys);
    assert_null(world.engine.requests);
    engine_clear(&world.engine);
}

void pass_time(int64_t duration)
{
    int64_t end = world.now + duration;
    for (int64_t next = 0; (next = engine_next_deadline(&world.engine)) <= end;) {
        world.now = next > world.now ? next : world.now;
        engine_tick(&world.engine, world.now);
    }
    world.now = end;
}

void decide(struct pool *pool, double target, double discard_above)
{
    assert_true(pool->estimate.running);
    struct warmcell_decision decision = engine_blank_decision(&pool->estimate.observation);
    decision.target = target;
    decision.discard_above = discard_above;
    decision.next_call = world.now + SECOND;
    engine_decided(pool, &decision, NULL, world.now);
}

void make_ready(struct test_sandbox *sandbox)
{
    sandbox->ready_order = ++world.readied;
    engine_ready(&sandbox->sandbox, world.now);
}

void make_all_ready(void)
{
    for (size_t i = 0; i < world.sandbox_count; i++)
        if (world.sandboxes[i].sandbox.state == SANDBOX_PROVISIONING)
            make_ready(&world.sandboxes[i]);
}

struct test_claim *new_claim(const char *key, const char *request)
{
    assert_true(world.claim_count < MOST);
    struct test_claim *claim = &world.claims[world.claim_count++];
    snprintf(claim->key, sizeof claim->key, "%s", key ? key : "");
    snprintf(claim->request, sizeof claim->request, "%s", request ? request : "");
    claim->claim = (struct claim){.key = key ? claim->key : NULL,
                                  .request = request ? claim->request : NULL,
                                  .deadline = NEVER,
                                  .ttl = NEVER};
    return claim;
}

enum outcome submit(struct pool *pool, struct test_claim *claim)
{
    enum outcome outcome = engine_claim(pool, &claim->claim, world.now);
    if (outcome != OUTCOME_ACCEPTED)
        on_end(&claim->claim, outcome);
    return outcome;
}

struct test_claim *claim_one(void)
{
    struct test_claim *claim = new_claim(NULL, NULL);
    assert_int_equal(submit(&world.pools[0], claim), OUTCOME_ACCEPTED);
    return claim;
}

void grant(struct test_claim *claim)
{
    engine_bound(claim->claim.sandbox, world.now);
    assert_true(claim->granted);
}
