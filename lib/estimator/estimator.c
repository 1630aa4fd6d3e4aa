#include "lib/estimator/estimator.h"

#include <stdio.h>

static const double first_guess = 1;
static const double shortest_lead_time = 0.001;
static const double remembered_starts = 64;
static const double calls_per_lead_time = 10;
static const double shortest_tick = 0.02;
static const double longest_tick = 5;

void lead_time_update(struct lead_time *self, const struct warmcell_observation *seen)
{
    if (!self->samples)
        self->known_since = seconds(seen->now);
    /* Starts come in waves that are alike, so the memory is at least one pool's worth of them. */
    double memory = fmax(remembered_starts, seen->applied_target);
    for (uint32_t i = 0; i < seen->lead_time_count; i++) {
        double error = seconds(seen->lead_times[i]) - self->mean;
        self->samples = fmin(self->samples + 1, memory);
        self->mean += error / self->samples;
        self->deviation += self->samples > 1 ? (fabs(error) - self->deviation) / self->samples : 0;
    }

    /* Starts that are slower than those so far count before they finish. The median ignores one that hangs.
     */
    double value = self->samples ? self->mean : first_guess;
    if (seen->start_age_count && self->samples)
        value = fmax(value, seconds(seen->start_ages[seen->start_age_count / 2]) - 2 * self->deviation);
    else if (seen->start_age_count)
        value = fmax(value, 1.25 * seconds(seen->start_ages[0]));
    self->value = fmax(value, shortest_lead_time);
}

bool lead_time_is_settled(const struct lead_time *self, double now)
{
    return self->samples && now >= self->known_since + 2 * self->value;
}

void average_pass(struct average *average, double span, double elapsed)
{
    double lost = -expm1(-elapsed / span);
    average->claims -= lost * average->claims;
    average->time += lost * (span - average->time);
}

double average_rate(const struct average *average, double least_time)
{
    return average->claims / fmax(average->time, least_time);
}

double largest_target(const struct warmcell_observation *seen)
{
    return fmin(1e6, fmin(seen->max, seen->capacity));
}

void ask_for_calls(const struct lead_time *lead_time, double quiet, bool at_rest,
                   const struct warmcell_observation *seen, struct warmcell_decision *decision)
{
    double tick = fmin(fmax(lead_time->value / calls_per_lead_time, shortest_tick), longest_tick);
    decision->wake_on = seen->claim_count ? 0 : WARMCELL_WAKE_ON_CLAIM;
    if (!lead_time->samples)
        decision->wake_on |= WARMCELL_WAKE_ON_READY;
    if (seen->claim_count || !at_rest)
        decision->next_call = seen->now + llround(1e6 * (seen->claim_count ? tick : fmax(tick, quiet / 8)));
}

void add_number(struct warmcell_decision *decision, const char *name, double value)
{
    struct warmcell_number *number = &decision->numbers[decision->number_count++];
    snprintf(number->name, sizeof number->name, "%s", name);
    number->value = value;
}
