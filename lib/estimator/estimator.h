/* What the estimators that follow demand share. Their times are in seconds. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <warmcell/estimator.h>

static inline double seconds(int64_t microseconds)
{
    return (double)microseconds / 1e6;
}

/* How long a start takes. All zero before the first observation. */
struct lead_time {
    double value;
    double deviation;
    double mean;
    double samples;
    double known_since; /* once `samples` is above 0 */
};

void lead_time_update(struct lead_time *lead_time, const struct warmcell_observation *seen);
/* Until then, claims miss whatever the estimator does, so their misses teach nothing. */
bool lead_time_is_settled(const struct lead_time *lead_time, double now);

/* A rate of claims, each weighted by exp(-age / span). It is unbiased from the start. */
struct average {
    double claims;
    double time;
};

void average_pass(struct average *average, double span, double elapsed);
/* `least_time` keeps the first claims from looking like a flood. */
double average_rate(const struct average *average, double least_time);

/* The most that the pool's bounds let a target be. */
double largest_target(const struct warmcell_observation *seen);
/* Asks for calls: often while claims come, ever more seldom in a lull, and when `at_rest` only at the next
 * claim. `quiet` is the time since the last claim. */
void ask_for_calls(const struct lead_time *lead_time, double quiet, bool at_rest,
                   const struct warmcell_observation *seen, struct warmcell_decision *decision);
void add_number(struct warmcell_decision *decision, const char *name, double value);
