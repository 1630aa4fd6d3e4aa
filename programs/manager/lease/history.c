#include "programs/manager/lease/history.h"

#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "programs/manager/outputs/record.h"

/* Three turns of a weekly cycle. */
#define OLDEST (22 * DAY)

enum {
    MOST_CLAIMS = 1000000,
    MOST_LEAD_TIMES = 32, /* few, since they may be those of another allocator */
};

struct past_claim {
    int64_t time;
    int64_t lead_time;
};

struct reading {
    struct history *history;
    int64_t utc_at_zero;
};

void history_begin(struct history *self, const char *recording, const char *pool)
{
    *self = (struct history){.path = recording, .pool = pool};
}

void history_add(struct history *self, int64_t time, int64_t lead_time)
{
    if (self->count == self->capacity) {
        self->capacity = MAX(64, 2 * self->capacity);
        self->claims = xrealloc(self->claims, self->capacity, sizeof *self->claims);
    }
    self->claims[self->count++] = (struct past_claim){time, lead_time};
}

static void add_row(void *context, int64_t utc, int64_t lead_time)
{
    const struct reading *reading = context;
    history_add(reading->history, utc - reading->utc_at_zero, lead_time);
}

static int by_time(const void *left, const void *right)
{
    int64_t a = ((const struct past_claim *)left)->time;
    int64_t b = ((const struct past_claim *)right)->time;
    return (a > b) - (a < b);
}

static void tell_claims(struct history *self, size_t first, size_t end,
                        struct warmcell_observation *observation)
{
    int64_t *next = self->claim_times = xcalloc(end - first + observation->claim_count, sizeof *next);
    for (size_t i = first; i < end; i++)
        *next++ = self->claims[i].time;
    for (uint32_t i = 0; i < observation->claim_count; i++)
        *next++ = observation->claim_times[i];
    observation->claim_times = self->claim_times;
    observation->claim_count = (uint32_t)(next - self->claim_times);
}

static void tell_lead_times(struct history *self, size_t first, size_t end,
                            struct warmcell_observation *observation)
{
    int64_t *next = self->lead_times = xcalloc(MOST_LEAD_TIMES + observation->lead_time_count, sizeof *next);
    for (size_t i = end - MIN(end - first, MOST_LEAD_TIMES); i < end; i++)
        if (self->claims[i].lead_time >= 0)
            *next++ = self->claims[i].lead_time;
    for (uint32_t i = 0; i < observation->lead_time_count; i++)
        *next++ = observation->lead_times[i];
    observation->lead_times = self->lead_times;
    observation->lead_time_count = (uint32_t)(next - self->lead_times);
}

void history_tell(struct history *self, struct warmcell_observation *observation)
{
    struct error err;
    struct reading reading = {self, observation->utc_at_zero};
    if (self->path && record_read(self->path, self->pool, add_row, &reading, &err) < 0)
        log_warning("pool \"%s\": its estimator starts with no past: %s", self->pool, err.text);
    if (!self->count)
        return;

    /* What is later, the observation has itself. */
    int64_t until = observation->claim_count ? observation->claim_times[0] : observation->now;
    qsort(self->claims, self->count, sizeof *self->claims, by_time);
    size_t end = self->count;
    while (end && self->claims[end - 1].time >= until)
        end--;
    size_t first = end - MIN(end, MOST_CLAIMS);
    while (first < end && self->claims[first].time < until - OLDEST)
        first++;
    tell_claims(self, first, end, observation);
    tell_lead_times(self, first, end, observation);
    if (first < end)
        log_info("pool \"%s\": its estimator is warmed with %zu earlier claims", self->pool, end - first);
}

void history_clear(struct history *self)
{
    free(self->claims);
    free(self->claim_times);
    free(self->lead_times);
    *self = (struct history){0};
}
