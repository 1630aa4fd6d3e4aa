/* A study that was played, as tables, JSON and CSV. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "programs/sim/study.h"

/* Cells are row after row, the heading first. Both return the number of columns. A trace, lead time or seed
 * that all runs share gets no column. */
size_t results_table(const struct study *study, struct strv *cells);
size_t results_summary_table(const struct study *study, struct strv *cells);

json_t *results_run_json(const struct run *run);
json_t *results_json(const struct study *study);

/* series_csv.c */
void results_write_series(const struct study *study, FILE *file);
