/* What a simulation cannot show of the real plugin. */
#include <dlfcn.h>
#include <math.h>

#include "core/plugin/instance.h"
#include "lib/base/path.h"
#include "tests/unit/check.h"

enum {
    BURST = 200,
    HOURS = 8
};

static struct plugin_config choice;
static struct instance *estimator;

static void begin(void)
{
    struct error err;
    autofree char *path = path_join(getenv("WARMCELL_BUILD"), "plugins/mpc.so");
    choice.plugin = plugin_load(path, WARMCELL_KIND_ESTIMATOR, NULL, &err);
    assert_non_null(choice.plugin);
    options_init(&choice.options, choice.plugin->schema, &err);
    estimator = instance_open(&choice, &(struct instance_setup){.pool = "test"}, &err);
    assert_non_null(estimator);
}

static void end(void)
{
    instance_close(estimator);
    options_clear(&choice.options);
    plugin_free(choice.plugin);
}

static double target_at(int64_t now, const int64_t *claims, uint32_t count)
{
    const struct warmcell_observation seen = {.size = sizeof seen,
                                              .now = now,
                                              .hit_goal = 0.99,
                                              .max = WARMCELL_NO_LIMIT,
                                              .max_starting = WARMCELL_NO_LIMIT,
                                              .capacity = WARMCELL_NO_LIMIT,
                                              .claim_times = claims,
                                              .claim_count = count,
                                              .lead_times = (const int64_t[]){MINUTE},
                                              .lead_time_count = 1};
    struct warmcell_decision decision;
    struct error err;
    assert_int_equal(instance_decide(estimator, &seen, &decision, &err), 0);
    return decision.target;
}

TEST(test_cycle_is_learned_from_a_history_that_comes_in_one_observation)
{
    static int64_t claims[HOURS * BURST];
    for (int i = 0; i < HOURS * BURST; i++)
        claims[i] = (i / BURST - HOURS) * HOUR + 30 * MINUTE + i % BURST * 100 * MILLISECOND;
    begin();
    assert_true(target_at(0, claims, HOURS * BURST) < 0.1 * BURST);
    double most = 0;
    for (int64_t now = 5 * SECOND; now < 30 * MINUTE; now += 5 * SECOND) {
        most = fmax(most, target_at(now, NULL, 0));
        assert_true(now > 27 * MINUTE || most < 0.1 * BURST);
    }
    assert_true(most >= BURST && most < 2 * BURST);
    end();
}

TEST(test_error_in_gsl_does_not_abort)
{
    begin();
    double (*logarithm)(double) = (double (*)(double))dlsym(choice.plugin->library.handle, "gsl_sf_log");
    assert_non_null(logarithm);
    assert_true(isnan(logarithm(-1)));
    end();
}

RUN_TESTS(cmocka_unit_test(test_cycle_is_learned_from_a_history_that_comes_in_one_observation),
          cmocka_unit_test(test_error_in_gsl_does_not_abort))
