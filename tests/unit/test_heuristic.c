/* The real plugin, sizing a pool of the real engine under Poisson claims. */
#include <math.h>

#include "core/plugin/instance.h"
#include "lib/base/path.h"
#include "tests/unit/check.h"
#include "tests/unit/driver.h"

static struct pool *const pool = &world.pools[0];
static struct plugin_config choice;
static struct instance *estimator;
static unsigned calls;

static void begin(uint32_t min, double hit_goal)
{
    struct error err;
    autofree char *path = path_join(getenv("WARMCELL_BUILD"), "plugins/heuristic.so");
    choice.plugin = plugin_load(path, WARMCELL_KIND_ESTIMATOR, NULL, &err);
    assert_non_null(choice.plugin);
    options_init(&choice.options, choice.plugin->schema, &err);
    estimator = instance_open(&choice, &(struct instance_setup){.pool = "test"}, &err);
    struct pool_limits limits = no_limits;
    limits.min = min;
    limits.hit_goal = hit_goal;
    world_begin(limits, no_limits);
}

static void end(void)
{
    world_end();
    instance_close(estimator);
    options_clear(&choice.options);
    plugin_free(choice.plugin);
}

static void play(double rate, int64_t lead_time, int64_t duration)
{
    static unsigned short seed[3] = {1, 2, 3};
    const int64_t step = 10 * MILLISECOND;
    for (int64_t until = world.now + duration; world.now < until; pass_time(step)) {
        for (struct sandbox *oldest = NULL; (oldest = TAILQ_FIRST(&pool->sandboxes[SANDBOX_PROVISIONING])) &&
                                            oldest->created_at + lead_time <= world.now;)
            make_ready((struct test_sandbox *)oldest);
        while (pool->count[SANDBOX_BINDING])
            engine_bound(TAILQ_FIRST(&pool->sandboxes[SANDBOX_BINDING]), world.now);
        if (erand48(seed) < rate * (double)step / SECOND)
            claim_one();
        if (pool->estimate.running) {
            struct warmcell_decision decision = engine_blank_decision(&pool->estimate.observation);
            assert_int_equal(choice.plugin->calls.estimator.decide(
                                 estimator->self, &pool->estimate.observation, &decision, NULL),
                             0);
            engine_decided(pool, &decision, NULL, world.now);
            calls++;
        }
    }
}

/* `best_fixed` is the smallest S with P(Poisson(rate * lead time) < S) >= goal. */
static void meets_goal(double rate, int64_t lead_time, double goal, uint32_t best_fixed)
{
    begin(0, goal);
    play(rate, lead_time, 2 * MINUTE);
    uint64_t claims = pool->total.claims;
    uint64_t hits = pool->total.hits;
    double targets = 0;
    for (int i = 0; i < 100; i++) {
        play(rate, lead_time, 10 * SECOND);
        targets += pool->target;
    }
    assert_true((double)(pool->total.hits - hits) / (double)(pool->total.claims - claims) >= goal - 0.01);
    assert_true(fabs(targets / 100 - best_fixed) < 0.2 * best_fixed);
    end();
}

TEST(test_meets_its_goal_with_a_short_lead_time)
{
    meets_goal(5, SECOND, 0.99, 12);
}

TEST(test_meets_its_goal_with_a_long_lead_time)
{
    meets_goal(2, 10 * SECOND, 0.95, 29);
}

TEST(test_shrinks_to_the_minimum_and_then_asks_for_no_ticks)
{
    begin(2, 0.99);
    play(20, SECOND, MINUTE);
    assert_true(pool->target > 20);
    play(0, SECOND, 15 * MINUTE);
    assert_int_equal(pool->count[SANDBOX_READY], 2);
    unsigned before = calls;
    play(0, SECOND, MINUTE);
    assert_int_equal(calls, before);
    end();
}

RUN_TESTS(cmocka_unit_test(test_meets_its_goal_with_a_short_lead_time),
          cmocka_unit_test(test_meets_its_goal_with_a_long_lead_time),
          cmocka_unit_test(test_shrinks_to_the_minimum_and_then_asks_for_no_ticks))
