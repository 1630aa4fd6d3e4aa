/* What each fixed pool would have scored in a scenario: the yardstick for an estimator. */
#pragma once

#include "programs/sim/play.h"

struct fixed_score {
    uint32_t size;
    uint64_t hits;
    double cost; /* in microseconds */
};

struct frontier {
    struct scenario scenario; /* without min and max */
    struct times delays; /* from each claim until the start that it caused is done; empty when constant */
};

void frontier_init(struct frontier *frontier, const struct scenario *scenario);
void frontier_clear(struct frontier *frontier);
#define autofrontier __attribute__((cleanup(frontier_clear)))

struct fixed_score frontier_at(const struct frontier *frontier, uint32_t size);
/* The smallest pool with as many hits. Where a capacity keeps all below that, the largest. */
struct fixed_score frontier_reaching(const struct frontier *frontier, uint64_t hits);
/* The cost of a fixed pool with exactly these hits, between two sizes. NaN when there is none. */
double frontier_cost_of(const struct frontier *frontier, uint64_t hits);
