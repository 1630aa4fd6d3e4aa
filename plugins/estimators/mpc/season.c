#include "plugins/estimators/mpc/season.h"

#include <string.h>
#include <sys/param.h>

#include "lib/base/memory.h"
#include "plugins/estimators/mpc/period.h"

enum {
    MOST_CYCLES = 12,
    FEWEST_CLAIMS_BETWEEN_SEARCHES = 8,
    FEWEST_BINS_BETWEEN_SEARCHES = 32,
    MOST_BINS_BETWEEN_SEARCHES = 512,
};

static const double same_period = 0.03;
static const double agreement = 2; /* in standard errors, between a step's count and a wider average */

void season_init(struct season *self, double bin, size_t capacity, double origin)
{
    *self = (struct season){.bin = bin,
                            .capacity = capacity,
                            .history = xcalloc(capacity, sizeof *self->history),
                            .origin = origin};
}

void season_clear(struct season *self)
{
    free(self->history);
    free(self->profile);
}

static void open_bin_at(struct season *self, double time)
{
    uint64_t bin = (uint64_t)fmax(0, (time - self->origin) / self->bin);
    if (bin > self->bins + self->capacity)
        self->bins = bin - self->capacity;
    while (self->bins < bin)
        self->history[++self->bins % self->capacity] = 0;
}

void season_count(struct season *self, const struct arrivals *arrivals, double time)
{
    self->next_claim = MAX(self->next_claim, arrivals->first);
    for (; arrivals_time(arrivals, self->next_claim) <= time; self->next_claim++) {
        open_bin_at(self, arrivals_time(arrivals, self->next_claim));
        self->history[self->bins % self->capacity]++;
    }
    open_bin_at(self, time);
}

/* A table of running totals, read between its entries. */
static double total_at(const double *totals, size_t last, double position)
{
    size_t below = (size_t)fmax(0, fmin(position, (double)last - 1));
    return totals[below] + (position - (double)below) * (totals[below + 1] - totals[below]);
}

/* The same for totals that repeat. */
static double cyclic_total_at(const double *totals, size_t steps, double position)
{
    double cycles = floor(position / (double)steps);
    return cycles * totals[steps] + total_at(totals, steps, position - cycles * (double)steps);
}

/* The widest average around a step that agrees with all narrower ones: smooth where demand is flat, and sharp
 * at its edges. */
static double smoothed(const double *totals, size_t steps, size_t step)
{
    double lowest = 0;
    double highest = INFINITY;
    double result = 0;
    for (size_t reach = 0; reach <= steps / 8; reach = 2 * reach + 1) {
        double width = (double)(2 * reach + 1);
        double from = (double)step - (double)reach;
        double count =
            fmax(0, cyclic_total_at(totals, steps, from + width) - cyclic_total_at(totals, steps, from));
        double error = agreement * sqrt(count + 1);
        lowest = fmax(lowest, (count - error) / width);
        highest = fmin(highest, (count + error) / width);
        if (lowest > highest)
            break;
        result = fmax(lowest, fmin(count / width, highest));
    }
    return result;
}

/* Lays the last cycles on top of each other. `totals` has the running totals of `count` bins. */
static void fold(struct season *self, const double *totals, size_t count, double period)
{
    size_t steps = self->steps = (size_t)ceil(period);
    size_t cycles = MIN((size_t)((double)count / period), MOST_CYCLES);
    autofree double *folded = xcalloc(steps + 1, sizeof *folded);
    for (size_t cycle = 1; cycle <= cycles; cycle++) {
        double start = (double)count - (double)cycle * period;
        for (size_t i = 1; i <= steps; i++)
            folded[i] += total_at(totals, count, start + period * (double)i / (double)steps) -
                         total_at(totals, count, start);
    }

    double least = (1 + folded[steps] / 1000) / (double)steps; /* no time is sure to have no claim */
    self->profile = xrealloc(self->profile, steps + 1, sizeof *self->profile);
    self->profile[0] = 0;
    for (size_t i = 0; i < steps; i++)
        self->profile[i + 1] = self->profile[i] + fmax(least, smoothed(folded, steps, i)) / (double)cycles;
    self->anchor = self->origin + (double)self->bins * self->bin;
}

bool season_search(struct season *self, bool proven)
{
    if (self->bins < self->next_search ||
        self->next_claim < self->searched_claims + FEWEST_CLAIMS_BETWEEN_SEARCHES)
        return false;
    self->searched_claims = self->next_claim;
    size_t count = MIN(self->bins, self->capacity - 1);
    self->next_search =
        self->bins + MAX(FEWEST_BINS_BETWEEN_SEARCHES, MIN(count / 16, MOST_BINS_BETWEEN_SEARCHES));
    autofree double *counts = xcalloc(count + 1, sizeof *counts);
    autofree double *totals = xcalloc(count + 1, sizeof *totals);
    for (size_t i = 0; i < count; i++) {
        counts[i] = self->history[(self->bins - count + i) % self->capacity];
        totals[i + 1] = totals[i] + counts[i];
    }

    double period = totals[count] > 0 ? period_find(counts, count) : 0;
    if (!period && proven)
        period = self->period / self->bin;
    bool changed = fabs(period * self->bin - self->period) > same_period * self->period;
    self->period = period * self->bin;
    if (period > 0)
        fold(self, totals, count, period);
    return changed;
}

double season_claims(const struct season *self, double from, double to)
{
    if (!self || !self->period)
        return to - from;
    double scale = (double)self->steps / self->period;
    return fmax(0, cyclic_total_at(self->profile, self->steps, (to - self->anchor) * scale) -
                       cyclic_total_at(self->profile, self->steps, (from - self->anchor) * scale));
}
