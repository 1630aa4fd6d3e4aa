/* The level of demand: a bank of averages with short to long memories, blended by how well they forecast. */
#pragma once

#include "plugins/estimators/mpc/season.h"

enum {
    AVERAGES = 11,
    STEPS_PER_LEAD_TIME = 8
};

/* Claims, and the claims that the season expected, each weighted by exp(-age / span). */
struct bank {
    double time;
    double claims[AVERAGES];
    double expected[AVERAGES];
};

/* `season` may be NULL, here and below. */
void bank_advance(struct bank *bank, const struct arrivals *arrivals, const struct season *season,
                  double lead_time, double until);
/* By each average, as a multiple of season_claims(). */
void bank_levels(const struct bank *bank, const struct season *season, double lead_time,
                 double levels[AVERAGES]);

struct blend {
    double weights[AVERAGES];          /* they add up to 1, and may be negative, to follow a trend */
    double errors[AVERAGES][AVERAGES]; /* sums of products of the averages' errors; the lower half */
    double samples;                    /* in lead times */
    double unsolved;
};

void blend_init(struct blend *blend);
double blend_apply(const struct blend *blend, const double values[AVERAGES]);
/* `weight` is in lead times, and `kept` is the share of what was learned before that stays. */
void blend_learn(struct blend *blend, const double forecasts[AVERAGES], double outcome, double weight,
                 double kept);
