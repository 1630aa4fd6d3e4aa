/* Which of a trace's columns, or of its JSON keys, holds what. */
#pragma once

#include "lib/base/strv.h"
#include "programs/sim/trace/trace.h"

enum role {
    ROLE_TIME,
    ROLE_DURATION,
    ROLE_LEAD_TIME,
    ROLE_POOL,
    ROLE_FORMAT,
    ROLE_COUNT
};

enum {
    NO_COLUMN = -1
};

struct columns {
    int index[ROLE_COUNT];    /* or NO_COLUMN */
    int64_t unit[ROLE_COUNT]; /* in nanoseconds, if the name has one, as "time_ms" does; else 0 */
};

struct columns columns_none(void);
/* ENOENT when no name is that of a time, and EINVAL when two could be the same thing. */
int columns_find(struct columns *columns, const struct strv *names, const struct trace_options *options,
                 struct error *err);
