/* One estimator in one scenario. It is played in a child process, which writes its result to shared memory.
 */
#pragma once

#include <stdatomic.h>

#include "programs/sim/candidate.h"
#include "programs/sim/frontier.h"

enum {
    WAIT_POINTS = 96,
    FRONTIER_POINTS = 96
};

/* Times are in microseconds. */
struct result {
    /* While it runs. */
    _Atomic size_t claims_played;
    _Atomic uint64_t calls; /* of the plugin: odd during one */
    _Atomic int64_t time;

    bool finished;
    bool opened;
    bool failed;
    struct error err;

    struct score score;
    uint64_t decisions;
    double vs_fixed; /* may be NaN */
    uint32_t size;   /* of a pool that was sized in hindsight */
    int64_t p99_wait, max_wait;
    int64_t p50_decision, p99_decision, max_decision; /* if it was timed */

    /* If it was plotted: how many claims waited at least so long, the longest first, and the fixed pools. */
    struct wait_point {
        int64_t wait;
        uint64_t claims;
    } waits[WAIT_POINTS];
    size_t wait_count;
    struct fixed_score frontier[FRONTIER_POINTS];
    size_t frontier_count;
};

struct run {
    struct scenario scenario;
    struct candidate *candidate;
    int64_t call_timeout; /* with an estimator that does not answer */
    bool timed;
    bool with_frontier;
    struct series *series; /* these two may be NULL */
    struct series *plot;
    struct result *result;
};

/* In the child. */
void run_play(void *run);
/* Plays each in a child, `jobs` at a time, and shows progress. Stops at the first that fails. ENOEXEC means
 * that an estimator refused its options. */
int runs_play(struct run *runs, size_t count, unsigned jobs, struct error *err);

double run_hit_rate(const struct run *run);
/* The cost as a mean number of sandboxes. NaN when no time was scored. */
double run_mean_cost(const struct run *run, double cost);
