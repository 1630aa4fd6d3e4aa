/* A pool's state at even steps of time. It lives in shared memory, so a child process can fill it in. */
#pragma once

#include "core/engine/engine.h"
#include "lib/base/memory.h"

/* The state once all that happens at `time` is done, and what happened since the row before. */
struct series_row {
    int64_t time;
    uint32_t claims, hits, discarded;
    uint32_t target, ready, provisioning, waiting, leased;
    double mean_ready;
    double numbers[WARMCELL_MAX_NUMBERS]; /* NaN where the estimator gave none */
};

struct series {
    int64_t step;
    int64_t span;
    size_t count;
    char names[WARMCELL_MAX_NUMBERS]
              [sizeof((struct warmcell_number){0}.name)]; /* the first ones that it gave */
    uint64_t claims, hits, discarded;                     /* up to the last row */
    double ready_time;                                    /* since then */
    struct series_row rows[];
};

size_t series_rows(int64_t span, int64_t step);
/* The last row is at `span`. */
NEVER_NULL struct series *series_new(int64_t span, int64_t step);
void series_free(struct series *series);
/* The pool stays as it is from `from` until just before `to`. */
void series_hold(struct series *series, const struct pool *pool, int64_t from, int64_t to);
