/* Claims to play: from a file as people save one, or drawn from a seed. */
#pragma once

#include "lib/base/error.h"
#include "programs/sim/times.h"

enum {
    MAX_CLAIMS = 50000000,
    NO_DURATION = -1
};

#define LONGEST_SPAN (36500 * DAY)

struct trace {
    char *name;
    struct times claims;     /* in order, from 0; never empty */
    struct times durations;  /* of each claim's lease, or NO_DURATION; empty when none is known */
    struct times lead_times; /* those that were recorded, in order of length */
    int64_t utc_at_zero;     /* may be WARMCELL_UNKNOWN_TIME */
    bool names_pools;
};

struct trace_options {
    const char *time_column; /* NULL to find it by its name */
    int64_t time_unit;       /* in nanoseconds; 0 for the one in the column's name, else seconds */
    const char *pool;        /* NULL for every row */
};

/* `path` may be "-". An error has the line. Clear the trace after a failure too. */
int trace_read(struct trace *trace, const char *path, const struct trace_options *options, struct error *err);

bool trace_is_formula(const char *name);
/* "poisson:rate=5,duration=2h", and perhaps ",burst_rate=50,burst=1m,every=1h". */
int trace_draw(struct trace *trace, const char *formula, uint64_t seed, struct error *err);

void trace_clear(struct trace *trace);

static inline int64_t trace_span(const struct trace *trace)
{
    return trace->claims.items[trace->claims.count - 1];
}

/* "s", "ms", "us" or "ns", in nanoseconds. 0 for anything else. */
int64_t trace_time_unit(const char *name);
