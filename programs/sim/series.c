#include "programs/sim/series.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "programs/sim/child.h"

size_t series_rows(int64_t span, int64_t step)
{
    return (size_t)((span + step - 1) / step) + 1;
}

static size_t series_size(int64_t span, int64_t step)
{
    return sizeof(struct series) + series_rows(span, step) * sizeof(struct series_row);
}

struct series *series_new(int64_t span, int64_t step)
{
    struct series *series = shared_new(series_size(span, step));
    series->step = step;
    series->span = span;
    return series;
}

void series_free(struct series *series)
{
    if (series)
        shared_free(series, series_size(series->span, series->step));
}

static void copy_numbers(struct series *series, const struct warmcell_decision *decision,
                         struct series_row *row)
{
    for (size_t i = 0; i < WARMCELL_MAX_NUMBERS; i++)
        row->numbers[i] = NAN;
    for (uint32_t i = 0; i < decision->number_count; i++) {
        const struct warmcell_number *number = &decision->numbers[i];
        size_t column = 0;
        while (column < WARMCELL_MAX_NUMBERS && series->names[column][0] &&
               strcmp(series->names[column], number->name) != 0)
            column++;
        if (column == WARMCELL_MAX_NUMBERS)
            continue;
        memcpy(series->names[column], number->name, sizeof number->name);
        row->numbers[column] = number->value;
    }
}

static void add_row(struct series *series, const struct pool *pool, int64_t time)
{
    uint32_t ready = pool->count[SANDBOX_READY];
    struct series_row *row = &series->rows[series->count];
    *row = (struct series_row){
        .time = time,
        .claims = (uint32_t)(pool->total.claims - series->claims),
        .hits = (uint32_t)(pool->total.hits - series->hits),
        .discarded = (uint32_t)(pool->total.discarded - series->discarded),
        .target = pool->target,
        .ready = ready,
        .provisioning = pool->count[SANDBOX_PROVISIONING],
        .waiting = pool->waiting,
        .leased = pool->count[SANDBOX_LEASED],
        .mean_ready = series->count ? series->ready_time / (double)(time - row[-1].time) : ready,
    };
    copy_numbers(series, &pool->estimate.decision, row);
    series->count++;
    series->claims = pool->total.claims;
    series->hits = pool->total.hits;
    series->discarded = pool->total.discarded;
    series->ready_time = 0;
}

void series_hold(struct series *series, const struct pool *pool, int64_t from, int64_t to)
{
    while (series->count < series_rows(series->span, series->step)) {
        int64_t time = MIN((int64_t)series->count * series->step, series->span);
        series->ready_time += pool->count[SANDBOX_READY] * (double)(MIN(time, to) - from);
        if (time >= to)
            return;
        add_row(series, pool, time);
        from = time;
    }
}
