/* The series of all runs as one table. Each number that an estimator named has a column. */
#include <csv.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "programs/sim/results.h"

#define NUMBER_PREFIX "estimator_"

static void write_text(FILE *file, const char *text)
{
    csv_fwrite(file, text, strlen(text));
    fputc(',', file);
}

static void write_scenario(const struct run *run, FILE *file)
{
    write_text(file, run->scenario.trace->name);
    write_text(file, run->scenario.lead_time.text);
    fprintf(file, "%.15g,%" PRIu64 ",", run->scenario.limits.hit_goal, run->scenario.seed);
    write_text(file, run->candidate->label);
}

static void write_run(const struct study *study, const struct run *run, const struct strv *names, FILE *file)
{
    const struct series *series = run->series;
    autofree size_t *sources = xcalloc(names->count, sizeof *sources);
    for (size_t i = 0; i < names->count; i++)
        while (sources[i] < WARMCELL_MAX_NUMBERS && strcmp(series->names[sources[i]], names->items[i]) != 0)
            sources[i]++;

    for (const struct series_row *row = series->rows; row < series->rows + series->count; row++) {
        if (study->request->sweeps)
            write_scenario(run, file);
        fprintf(file, "%.15g,%u,%u,%u,%u,%u,%u,%u,%u,%.9g", seconds_of((double)row->time), row->claims,
                row->hits, row->discarded, row->target, row->ready, row->provisioning, row->waiting,
                row->leased, row->mean_ready);
        for (size_t i = 0; i < names->count; i++) {
            fputc(',', file);
            if (sources[i] < WARMCELL_MAX_NUMBERS && !isnan(row->numbers[sources[i]]))
                fprintf(file, "%.9g", row->numbers[sources[i]]);
        }
        fputc('\n', file);
    }
}

void results_write_series(const struct study *study, FILE *file)
{
    autostrv struct strv names = {0};
    for (size_t i = 0; i < study->run_count; i++)
        for (size_t column = 0; column < WARMCELL_MAX_NUMBERS; column++) {
            const char *name = study->runs[i].series->names[column];
            if (name[0] && !strv_contains(&names, name))
                strv_add(&names, name);
        }

    if (study->request->sweeps)
        fputs("trace,lead_time,hit_goal,seed,estimator,", file);
    fputs("time,claims,hits,discarded,target,ready,provisioning,waiting,leased,mean_ready", file);
    for (size_t i = 0; i < names.count; i++)
        fprintf(file, "," NUMBER_PREFIX "%s", names.items[i]);
    fputc('\n', file);
    for (size_t i = 0; i < study->run_count; i++)
        write_run(study, &study->runs[i], &names, file);
}
