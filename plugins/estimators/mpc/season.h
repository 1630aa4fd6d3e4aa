/* Finds a period in the claims, and the shape of demand over one period. */
#pragma once

#include <stddef.h>

#include "lib/estimator/arrivals.h"

struct season {
    double bin;      /* its width */
    size_t capacity; /* bins of history */

    float *history; /* a ring of counts */
    double origin;  /* when the first bin began */
    uint64_t bins;  /* that are complete */
    uint64_t next_claim;
    uint64_t next_search;     /* in bins */
    uint64_t searched_claims; /* at the last search */

    double period; /* 0 while there is none */
    double anchor; /* a time at which the profile begins */
    size_t steps;
    double *profile; /* the claims expected from the anchor up to each of `steps` + 1 even points */
};

void season_init(struct season *season, double bin, size_t capacity, double origin);
void season_clear(struct season *season);
/* Counts the claims up to `time`. */
void season_count(struct season *season, const struct arrivals *arrivals, double time);
/* Looks for the period again if enough has been counted since. True when it is another than before. A
 * `proven` one stays when none is found. */
bool season_search(struct season *season, bool proven);
/* The claims expected in a span. Without a season or a period, one a second. */
double season_claims(const struct season *season, double from, double to);
