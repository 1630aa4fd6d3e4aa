#include "lib/estimator/arrivals.h"

#include <string.h>

#include "lib/base/memory.h"

enum {
    MOST_KEPT = 1 << 22
};

static void forget_before(struct arrivals *self, uint64_t claim)
{
    self->start += claim - self->first;
    self->first = claim;
}

void arrivals_add(struct arrivals *self, const struct warmcell_observation *seen)
{
    if (self->end - self->first > MOST_KEPT)
        forget_before(self, self->end - MOST_KEPT);
    size_t kept = self->end - self->first;
    size_t wanted = kept + seen->claim_count;
    if (self->start + wanted > self->capacity) {
        if (kept)
            memmove(self->times, self->times + self->start, kept * sizeof *self->times);
        self->start = 0;
        self->capacity = 2 * wanted + 64;
        self->times = xrealloc(self->times, self->capacity, sizeof *self->times);
    }
    for (uint32_t i = 0; i < seen->claim_count; i++)
        self->times[self->start + kept + i] = seconds(seen->claim_times[i]);
    self->end += seen->claim_count;
}

void arrivals_forget_until(struct arrivals *self, double time)
{
    forget_before(self, arrivals_after(self, time));
}

void arrivals_clear(struct arrivals *self)
{
    free(self->times);
}

double arrivals_time(const struct arrivals *self, uint64_t claim)
{
    return claim < self->end ? self->times[self->start + (claim - self->first)] : INFINITY;
}

uint64_t arrivals_after(const struct arrivals *self, double time)
{
    uint64_t low = self->first;
    for (uint64_t high = self->end; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (arrivals_time(self, middle) > time)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

double arrivals_ahead_of(const struct arrivals *self, uint64_t claim, double lead_time)
{
    const double rounding = 5e-7; /* times are whole microseconds */
    return (double)(claim - arrivals_after(self, arrivals_time(self, claim) - lead_time + rounding));
}
