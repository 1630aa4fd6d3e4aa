/* The times of recent claims. Claims are numbered from 0, and keep their numbers. All zero is empty. */
#pragma once

#include "lib/estimator/estimator.h"

struct arrivals {
    double *times;
    size_t capacity;
    size_t start; /* where claim `first` is */
    uint64_t first, end;
};

/* Past a few million, the oldest are forgotten. */
void arrivals_add(struct arrivals *arrivals, const struct warmcell_observation *seen);
void arrivals_forget_until(struct arrivals *arrivals, double time);
void arrivals_clear(struct arrivals *arrivals);

/* The number of the first claim after `time`. */
uint64_t arrivals_after(const struct arrivals *arrivals, double time);
/* Infinite for `end`. */
double arrivals_time(const struct arrivals *arrivals, uint64_t claim);
/* The claims in the lead time before this one. It is a hit if the stock was above that, a lead time earlier.
 */
double arrivals_ahead_of(const struct arrivals *arrivals, uint64_t claim, double lead_time);
