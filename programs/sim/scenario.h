/* All that a simulation depends on, but for the estimator. docs/simulation.md has the model. */
#pragma once

#include "core/engine/engine.h"
#include "programs/sim/chance.h"
#include "programs/sim/trace/trace.h"

/* Uniform between its bounds, or drawn from those of the trace. */
struct lead_time {
    const char *text; /* as the user wrote it */
    bool recorded;
    int64_t least, most;
};

struct scenario {
    const struct trace *trace;
    struct lead_time lead_time;
    uint64_t seed;
    const char *pool;
    struct pool_limits limits;
    int64_t warmup; /* at most the trace's span */
    int64_t lease;  /* for claims with no duration */
};

/* "10s", "60s..120s" or "recorded". `text` outlives the result. */
int lead_time_parse(const char *text, struct lead_time *lead_time, struct error *err);
int64_t scenario_draw_lead_time(const struct scenario *scenario, struct chance *chance);
/* How much of the time from `from` to `to` is scored. */
int64_t scenario_scored_time(const struct scenario *scenario, int64_t from, int64_t to);
