/* Events in seeded random orders. The invariants are in driver.c. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/check.h"
#include "tests/unit/driver.h"

static unsigned short seed[3];

static uint32_t below(size_t bound)
{
    return (uint32_t)((size_t)nrand48(seed) % bound);
}

static struct pool_limits random_limits(void)
{
    uint32_t min = below(3);
    return (struct pool_limits){.min = min,
                                .max = min + below(6),
                                .capacity = below(2) ? WARMCELL_NO_LIMIT : min + 1 + below(12),
                                .max_starting = 1 + below(6),
                                .start_timeout = (1 + below(30)) * SECOND,
                                .fail_fast = below(8) == 0};
}

static void random_claim(void)
{
    const char key[] = {(char)('a' + below(6)), '\0'};
    const char request[] = {(char)('a' + below(20)), '\0'};
    struct test_claim *claim = new_claim(below(2) ? key : NULL, below(2) ? request : NULL);
    claim->claim.attempt = below(4);
    claim->claim.replace = below(3) == 0;
    claim->claim.deadline = world.now + below(8) * SECOND;
    claim->claim.ttl = (1 + below(10)) * SECOND;
    submit(&world.pools[below(2)], claim);
}

static void random_sandbox_event(void)
{
    size_t start = world.sandbox_count ? below(world.sandbox_count) : 0;
    for (size_t i = 0; i < world.sandbox_count; i++) {
        struct test_sandbox *ours = &world.sandboxes[(start + i) % world.sandbox_count];
        struct sandbox *sandbox = &ours->sandbox;
        if (sandbox->state == SANDBOX_GONE)
            continue;
        if (below(12) == 0)
            engine_failed(sandbox, "at random", world.now);
        else if (sandbox->state == SANDBOX_PROVISIONING)
            make_ready(ours);
        else if (sandbox->state == SANDBOX_BINDING)
            engine_bound(sandbox, world.now);
        else if (sandbox->state == SANDBOX_DESTROYING)
            engine_gone(sandbox, world.now);
        return;
    }
}

static void random_client_event(void)
{
    struct test_claim *claim =
        world.claim_count ? &world.claims[world.claim_count - 1 - below(world.claim_count) % 12] : NULL;
    if (!claim || claim->ended)
        return;
    if (claim->granted && below(2))
        engine_renew(&claim->claim, (1 + below(10)) * SECOND, below(2), world.now);
    else
        engine_end(&claim->claim, claim->granted ? OUTCOME_RELEASED : OUTCOME_CANCELLED, world.now);
}

static void random_decision(void)
{
    static const double answers[] = {0, 1, 2, 3.5, 7, -1, 1e12, NAN};
    struct pool *pool = &world.pools[below(2)];
    if (pool->estimate.running)
        decide(pool, answers[below(8)], answers[below(8)]);
}

/* What a reload does to a pool. */
static void random_change(void)
{
    struct pool *pool = &world.pools[below(2)];
    struct pool_limits limits = pool->limits;
    uint32_t change = below(40);
    limits.min = below(limits.capacity > 2 ? 3 : 2);
    limits.max = limits.min + below(6);
    if (!pool->open && change < 20)
        engine_open(pool, world.now);
    else if (change == 20)
        engine_shut(pool, world.now);
    else if (change == 21)
        engine_new_estimator(pool, world.now);
    else if (change > 35)
        engine_resize(pool, limits, world.now);
}

static void pass_random_time(void)
{
    pass_time(below(1500) * MILLISECOND);
}

static void check_names_are_unique(void)
{
    bool keys[128] = {false};
    bool requests[128] = {false};
    for (const struct test_claim *claim = world.claims; claim < world.claims + world.claim_count; claim++) {
        unsigned char key = (unsigned char)claim->key[0];
        unsigned char request = (unsigned char)claim->request[0];
        if (claim->ended)
            continue;
        assert_false((key && keys[key]) || (request && requests[request]));
        keys[key] = requests[request] = true;
    }
}

TEST(test_invariants_hold_under_random_event_orders)
{
    static void (*const events[])(void) = {random_claim,         random_sandbox_event, random_sandbox_event,
                                           random_sandbox_event, random_sandbox_event, random_sandbox_event,
                                           random_client_event,  random_decision,      pass_random_time,
                                           random_change};
    size_t outcomes[OUTCOME_STOPPED + 1] = {0};
    for (unsigned short run = 0; run < 300; run++) {
        printf("seed %u\n", run);
        memcpy(seed, (unsigned short[]){0x330e, run, 0}, sizeof seed);
        world_begin(random_limits(), random_limits());
        for (int step = 0; step < 1500; step++) {
            events[below(sizeof events / sizeof events[0])]();
            world_check();
            check_names_are_unique();
        }
        world_end();
        for (size_t i = 0; i < world.claim_count; i++)
            outcomes[world.claims[i].outcome]++;
    }

    /* The runs must have reached every way to end, or they show little. */
    for (int outcome = OUTCOME_KEY_IN_USE; outcome <= OUTCOME_STOPPED; outcome++)
        assert_true(outcome == OUTCOME_QUEUE_FULL || outcomes[outcome] > 100);
}

RUN_TESTS(cmocka_unit_test(test_invariants_hold_under_random_event_orders))
