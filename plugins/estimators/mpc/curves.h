/* What each level of stock would come to, for a negative binomial count of claims. */
#pragma once

#include "plugins/estimators/mpc/spread.h"

enum {
    MOST_LEVELS = 128
};

/* Levels of stock: whole numbers, evenly spaced. */
struct grid {
    double lowest;
    double step;
    int count;
};

struct curves {
    double idle[MOST_LEVELS];   /* sandboxes that are ready a lead time later */
    double misses[MOST_LEVELS]; /* a second, then */
};

struct grid grid_between(double lowest, double highest);
static inline double grid_level(const struct grid *grid, int index)
{
    return grid->lowest + index * grid->step;
}

/* Next to nothing of a distribution lies outside of these. */
double distribution_floor(struct distribution distribution);
double distribution_ceiling(struct distribution distribution);

/* The grid starts at or under the floor of both distributions. */
void curves_compute(struct curves *curves, const struct grid *grid, const struct outlook *outlook);
