/* Drives the engine on a virtual clock. It checks every action as it comes, and the invariants after every
 * event. */
#pragma once

#include "core/engine/engine.h"

enum {
    MOST = 12000
};

struct test_sandbox {
    struct sandbox sandbox;
    unsigned binds;
    unsigned destroys;
    uint64_t ready_order;
};

struct test_claim {
    struct claim claim;
    char key[16];
    char request[16];
    bool granted;
    bool ended;
    enum outcome outcome;
    struct test_sandbox *sandbox; /* its latest */
};

struct world {
    struct engine engine;
    struct pool pools[2];
    int64_t now;
    uint64_t readied;
    struct test_sandbox sandboxes[MOST];
    size_t sandbox_count;
    struct test_claim claims[MOST];
    size_t claim_count;
};

extern struct world world;

extern const struct pool_limits no_limits;

/* Both pools are open, and their estimators are being asked. */
void world_begin(struct pool_limits first, struct pool_limits second);
/* Stops the engine, and checks that nothing is left. */
void world_end(void);
void world_check(void);

void pass_time(int64_t duration);
/* Answers the estimator's call, which is asked for again in a second. */
void decide(struct pool *pool, double target, double discard_above);
void make_ready(struct test_sandbox *sandbox);
void make_all_ready(void);

/* Fill it in, then submit it. */
struct test_claim *new_claim(const char *key, const char *request);
enum outcome submit(struct pool *pool, struct test_claim *claim);
/* A claim on the first pool that must be accepted. */
struct test_claim *claim_one(void);
/* Its binding succeeds. */
void grant(struct test_claim *claim);
