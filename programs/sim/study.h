/* Every combination of the traces, lead times, goals, seeds and estimators that a user asked for. */
#pragma once

#include "programs/sim/run.h"

/* The command line's words. A negative duration, a NULL text and an empty list were not given. */
struct study_request {
    struct strv traces, lead_times, hit_goals, seeds, estimators, settings;
    const char *time_column, *time_unit, *config, *pool, *jobs;
    int64_t warmup, lease, series_step, call_timeout;
    bool sweeps; /* a list may have several values */
    bool with_series, with_plots, timed;
};

struct study {
    const struct study_request *request;
    struct config *config; /* may be NULL */
    struct scenario base;  /* what all runs share */
    unsigned jobs;

    struct strv lead_texts;
    struct lead_time *lead_times;
    double *hit_goals;
    struct times seeds;
    struct candidates candidates;
    size_t trace_count, lead_time_count, hit_goal_count;
    struct trace *traces; /* for each seed of each trace; a file is only in the first */

    struct run *runs; /* by trace, then lead time, goal, seed and candidate */
    struct result *results;
    size_t run_count;
};

/* Checks the request, and reads what it names. Clear the study after a failure too. */
int study_prepare(struct study *study, const struct study_request *request, struct error *err);
/* As runs_play(). It also warns of what a result does not show. */
int study_play(struct study *study, struct error *err);
void study_clear(struct study *study);
void study_request_clear(struct study_request *request);

/* One candidate over all of its runs. */
struct summary {
    double vs_fixed;  /* the geometric mean; NaN when a run has none */
    double shortfall; /* the most by which a hit rate is under its goal; negative when all are above */
};

struct summary study_summary(const struct study *study, size_t candidate);

/* For study.c, from request.c: all but the traces and the runs. */
int study_read_request(struct study *study, struct error *err);
