/* The three figures of a report. Each takes the first of the runs that it shows. */
#pragma once

#include "programs/sim/report/plot.h"
#include "programs/sim/study.h"

/* Of one trace and lead time: every goal, seed and candidate. */
void figure_frontier(const struct study *study, const struct run *runs, FILE *file);
/* Of one trace, lead time, goal and seed: every candidate. */
void figure_timeline(const struct study *study, const struct run *runs, FILE *file);
void figure_waits(const struct study *study, const struct run *runs, FILE *file);
