#include <math.h>
#include <string.h>

#include "tests/unit/check.h"
#include "tests/unit/driver.h"

static struct pool *const pool = &world.pools[0];

static void begin_with_ready(uint32_t count)
{
    world_begin(no_limits, no_limits);
    decide(pool, count, INFINITY);
    make_all_ready();
}

static struct sandbox *newest(void)
{
    return &world.sandboxes[world.sandbox_count - 1].sandbox;
}

TEST(test_slow_starts_are_not_started_again_at_each_tick)
{
    world_begin(no_limits, no_limits);
    for (int tick = 0; tick < 5; tick++) {
        decide(pool, 4, INFINITY);
        pass_time(SECOND);
    }
    make_all_ready();
    assert_int_equal(world.sandbox_count, 4);
    assert_int_equal(pool->count[SANDBOX_READY], 4);
    world_end();
}

TEST(test_waiting_claims_are_served_in_order_and_are_no_hits)
{
    begin_with_ready(0);
    struct test_claim *first = claim_one();
    struct test_claim *second = claim_one();
    assert_int_equal(world.sandbox_count, 2);
    make_ready(&world.sandboxes[1]);
    assert_ptr_equal(first->sandbox, &world.sandboxes[1]);
    assert_null(second->sandbox);
    assert_int_equal(pool->total.hits, 0);
    world_end();
}

TEST(test_claim_whose_bind_fails_takes_the_next_sandbox_before_later_claims)
{
    begin_with_ready(1);
    struct test_claim *first = claim_one();
    struct test_claim *second = claim_one();
    engine_failed(first->claim.sandbox, "broken", world.now);
    make_ready(&world.sandboxes[1]);
    assert_ptr_equal(first->sandbox, &world.sandboxes[1]);
    assert_null(second->sandbox);
    assert_non_null(strstr(pool->last_error, "broken"));
    world_end();
}

TEST(test_claim_that_can_never_bind_does_not_drain_the_pool)
{
    begin_with_ready(20);
    struct test_claim *claim = claim_one();
    while (!claim->ended)
        engine_failed(claim->claim.sandbox, "broken", world.now);
    assert_int_equal(claim->outcome, OUTCOME_POOL_FAILED);
    assert_int_equal(pool->count[SANDBOX_READY], 15);
    world_end();
}

TEST(test_bind_that_hangs_is_not_tried_again_after_the_deadline)
{
    begin_with_ready(3);
    struct test_claim *claim = new_claim(NULL, NULL);
    claim->claim.deadline = SECOND;
    submit(pool, claim);
    pass_time(10 * SECOND);
    assert_int_equal(claim->outcome, OUTCOME_POOL_FAILED);
    assert_int_equal(pool->count[SANDBOX_READY], 2);
    world_end();
}

TEST(test_key_has_one_sandbox_across_pools_until_it_is_replaced)
{
    begin_with_ready(2);
    struct test_claim *first = new_claim("k", NULL);
    submit(pool, first);
    grant(first);
    assert_int_equal(submit(&world.pools[1], new_claim("k", NULL)), OUTCOME_KEY_IN_USE);
    assert_false(first->ended);

    struct test_claim *replacement = new_claim("k", NULL);
    replacement->claim.replace = true;
    assert_int_equal(submit(pool, replacement), OUTCOME_ACCEPTED);
    assert_int_equal(first->outcome, OUTCOME_REPLACED);
    world_end();
}

TEST(test_only_a_higher_attempt_replaces_a_request)
{
    static const enum outcome expected[] = {OUTCOME_STALE_ATTEMPT, OUTCOME_STALE_ATTEMPT, OUTCOME_ACCEPTED};
    begin_with_ready(2);
    struct test_claim *lost = new_claim("k", "r");
    lost->claim.attempt = 1;
    submit(pool, lost);
    grant(lost);
    for (uint32_t attempt = 0; attempt < 3; attempt++) {
        assert_false(lost->ended);
        struct test_claim *again = new_claim("k", "r");
        again->claim.attempt = attempt;
        assert_int_equal(submit(pool, again), expected[attempt]);
    }
    assert_int_equal(lost->sandbox->destroys, 1);
    world_end();
}

TEST(test_background_renewal_never_shortens_a_lease)
{
    begin_with_ready(1);
    struct test_claim *lease = new_claim(NULL, NULL);
    lease->claim.ttl = HOUR;
    submit(pool, lease);
    grant(lease);
    engine_renew(&lease->claim, SECOND, true, world.now);
    pass_time(MINUTE);
    assert_false(lease->ended);

    engine_renew(&lease->claim, SECOND, false, world.now);
    pass_time(SECOND - 1);
    assert_false(lease->ended);
    pass_time(1);
    assert_int_equal(lease->outcome, OUTCOME_EXPIRED);
    world_end();
}

TEST(test_failed_starts_back_off_one_at_a_time_and_recover)
{
    world_begin(no_limits, no_limits);
    decide(pool, 4, INFINITY);
    for (size_t i = 0; i < 4; i++)
        engine_failed(&world.sandboxes[i].sandbox, "no", world.now);
    for (int64_t delay = 100 * MILLISECOND; delay < 10 * SECOND; delay *= 2) {
        size_t before = world.sandbox_count;
        pass_time(delay - 1);
        assert_int_equal(world.sandbox_count, before);
        pass_time(1);
        assert_int_equal(world.sandbox_count, before + 1);
        engine_failed(newest(), "no", world.now);
    }
    pass_time(10 * SECOND);
    make_ready((struct test_sandbox *)newest());
    assert_int_equal(pool->count[SANDBOX_PROVISIONING], 3);
    world_end();
}

TEST(test_start_that_hangs_does_not_block_recovery_from_another)
{
    world_begin(no_limits, no_limits);
    decide(pool, 2, INFINITY);
    pass_time(MILLISECOND);
    engine_failed(newest(), "no", world.now);
    pass_time(100 * MILLISECOND);
    assert_int_equal(world.sandbox_count, 3);
    world_end();
}

TEST(test_sandboxes_that_die_when_ready_are_restarted_ever_more_slowly)
{
    begin_with_ready(1);
    for (int step = 0; step < 600; step++) {
        make_all_ready();
        engine_failed(newest(), "crashed", world.now);
        pass_time(100 * MILLISECOND);
    }
    assert_in_range(world.sandbox_count, 8, 15);
    world_end();
}

TEST(test_surplus_is_discarded_oldest_first_and_never_below_the_target)
{
    begin_with_ready(5);
    pass_time(SECOND);
    decide(pool, 3, 1);
    assert_int_equal(pool->count[SANDBOX_READY], 3);
    assert_int_equal(world.sandboxes[0].destroys + world.sandboxes[1].destroys, 2);
    world_end();
}

TEST(test_absurd_decisions_are_clamped_and_counted)
{
    static const struct {
        double answer;
        uint32_t target;
    } rows[] = {{4.2, 5}, {NAN, 5}, {-3, 2}, {1e9, 9}, {INFINITY, 9}};
    struct pool_limits limits = no_limits;
    limits.min = 2;
    limits.max = 9;
    world_begin(limits, no_limits);
    for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++) {
        decide(pool, rows[i].answer, INFINITY);
        assert_int_equal(pool->target, rows[i].target);
        assert_int_equal(pool->total.estimator_errors, i);
        pass_time(SECOND);
    }
    world_end();
}

TEST(test_claim_past_the_waiting_limit_is_refused_and_replaces_nothing)
{
    struct pool_limits limits = no_limits;
    limits.capacity = 1;
    world_begin(limits, no_limits);
    struct test_claim *keyed = new_claim("k", NULL);
    submit(pool, keyed);
    while (pool->waiting < MAX_WAITING_CLAIMS)
        claim_one();
    struct test_claim *extra = new_claim("k", NULL);
    extra->claim.replace = true;
    assert_int_equal(submit(pool, extra), OUTCOME_QUEUE_FULL);
    assert_false(keyed->ended);
    world_end();
}

RUN_TESTS(cmocka_unit_test(test_slow_starts_are_not_started_again_at_each_tick),
          cmocka_unit_test(test_waiting_claims_are_served_in_order_and_are_no_hits),
          cmocka_unit_test(test_claim_whose_bind_fails_takes_the_next_sandbox_before_later_claims),
          cmocka_unit_test(test_claim_that_can_never_bind_does_not_drain_the_pool),
          cmocka_unit_test(test_bind_that_hangs_is_not_tried_again_after_the_deadline),
          cmocka_unit_test(test_key_has_one_sandbox_across_pools_until_it_is_replaced),
          cmocka_unit_test(test_only_a_higher_attempt_replaces_a_request),
          cmocka_unit_test(test_background_renewal_never_shortens_a_lease),
          cmocka_unit_test(test_failed_starts_back_off_one_at_a_time_and_recover),
          cmocka_unit_test(test_start_that_hangs_does_not_block_recovery_from_another),
          cmocka_unit_test(test_sandboxes_that_die_when_ready_are_restarted_ever_more_slowly),
          cmocka_unit_test(test_surplus_is_discarded_oldest_first_and_never_below_the_target),
          cmocka_unit_test(test_absurd_decisions_are_clamped_and_counted),
          cmocka_unit_test(test_claim_past_the_waiting_limit_is_refused_and_replaces_nothing))
