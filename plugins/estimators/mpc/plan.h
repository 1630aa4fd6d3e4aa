/* The cheapest course for the stock over a horizon, by backward dynamic programming.
 *
 * Stock is ready + provisioning - waiting, so it holds the starts in flight. Claims lower it, starts raise it
 * as fast as the limit on them allows, and a discard lowers it at the price of a start. A stock that is set
 * now is paid for one lead time later, in idle sandboxes and in misses. */
#pragma once

#include "plugins/estimators/mpc/curves.h"

enum {
    MOST_STAGES = 64
};

struct stage {
    struct outlook outlook;
    struct distribution claims; /* during it */
};

/* Costs are in seconds of an idle sandbox. */
struct problem {
    struct stage stages[MOST_STAGES];
    int stage_count;
    double stage_length;
    double lead_time;
    double starts_per_stage; /* may be infinite */
    double stock;
    double least, most; /* the pool's bounds */
    double miss_price;
};

struct plan {
    double target;
    double keep; /* stock above this is not worth its wait for a claim */
};

/* Covers every stock that could be worth having. */
struct grid plan_grid(const struct problem *problem);
/* `first` is of the first stage. */
struct plan plan_solve(const struct problem *problem, const struct grid *grid, const struct curves *first);
