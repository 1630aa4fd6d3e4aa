#include "programs/sim/study.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "lib/base/log.h"
#include "programs/sim/child.h"

#define DEFAULT_TIMEOUT (10 * SECOND)

enum {
    MOST_RUNS = 100000,
    MOST_SERIES_ROWS = 10000000,
    PLOT_STEPS = 700
};

static int check_trace(const struct study *study, const struct trace *trace, struct error *err)
{
    int64_t span = trace_span(trace);
    if (span > LONGEST_SPAN)
        return error_set(err, EINVAL,
                         "its claims span %s; if its times are in ms, us or ns, say so with --time-unit",
                         format_duration(span).text);
    if (study->base.warmup > span)
        return error_set(err, EINVAL, "its claims span %s, so --warmup %s leaves none to score",
                         format_duration(span).text, format_duration(study->base.warmup).text);
    if (study->request->pool && !study->config && !trace->names_pools)
        return error_set(err, EINVAL,
                         "it has no pool column, and there is no --config, so --pool picks nothing");
    for (size_t i = 0; i < study->lead_time_count; i++)
        if (study->lead_times[i].recorded && !trace->lead_times.count)
            return error_set(err, EINVAL,
                             "--lead-time recorded needs a manager's recording, or a lead_time column");
    return 0;
}

static int load_trace(struct study *study, size_t index, struct error *err)
{
    const struct study_request *request = study->request;
    const struct trace_options options = {
        request->time_column, request->time_unit ? trace_time_unit(request->time_unit) : 0, request->pool};
    const char *name = request->traces.items[index];
    bool drawn = trace_is_formula(name);
    for (size_t i = 0; i < (drawn ? study->seeds.count : 1); i++) {
        struct trace *trace = &study->traces[index * study->seeds.count + i];
        if ((drawn ? trace_draw(trace, name, (uint64_t)study->seeds.items[i], err)
                   : trace_read(trace, name, &options, err)) < 0)
            return error_result(err);
        size_t count = trace->claims.count;
        if (i == 0)
            log_info("%s: %s %zu claim%s over %s (%.10g s)", trace->name, drawn ? "drew" : "read", count,
                     count == 1 ? "" : "s", format_duration(trace_span(trace)).text,
                     seconds_of((double)trace_span(trace)));
        if (check_trace(study, trace, err) < 0)
            return error_wrap(err, "%s", trace->name);
        if (i == 0 && study->base.limits.capacity != WARMCELL_NO_LIMIT && !trace->durations.count &&
            request->lease < 0)
            log_warning("%s has no durations, so leases take none of the capacity; --lease gives them one",
                        trace->name);
    }
    return 0;
}

/* Takes the lowest digit off a number whose digits have several bases. */
static size_t take_digit(size_t *number, size_t base)
{
    size_t digit = *number % base;
    *number /= base;
    return digit;
}

static struct run plan_run(const struct study *study, size_t index)
{
    const struct study_request *request = study->request;
    size_t rest = index;
    size_t candidate = take_digit(&rest, study->candidates.count);
    size_t seed = take_digit(&rest, study->seeds.count);
    size_t goal = take_digit(&rest, study->hit_goal_count);
    size_t lead_time = take_digit(&rest, study->lead_time_count);
    const struct trace *first = &study->traces[rest * study->seeds.count];

    struct run run = {.scenario = study->base,
                      .candidate = &study->candidates.items[candidate],
                      .call_timeout = request->call_timeout > 0 ? request->call_timeout : DEFAULT_TIMEOUT,
                      .timed = request->timed,
                      .with_frontier = request->with_plots && !candidate && !goal,
                      .result = &study->results[index]};
    run.scenario.trace = first[seed].name ? &first[seed] : first;
    run.scenario.lead_time = study->lead_times[lead_time];
    run.scenario.seed = (uint64_t)study->seeds.items[seed];
    run.scenario.limits.hit_goal = study->hit_goals[goal];
    int64_t span = trace_span(run.scenario.trace);
    if (request->with_plots && !seed)
        run.plot = series_new(span, span / PLOT_STEPS + 1);
    return run;
}

static int plan_series(struct study *study, struct error *err)
{
    int64_t step = study->request->series_step > 0 ? study->request->series_step : SECOND;
    size_t rows = 0;
    for (size_t i = 0; i < study->run_count; i++) {
        int64_t span = trace_span(study->runs[i].scenario.trace);
        rows += series_rows(span, step);
        if (rows > MOST_SERIES_ROWS)
            return error_set(err, E2BIG, "--series is limited to %d rows; raise --series-step",
                             MOST_SERIES_ROWS);
        study->runs[i].series = series_new(span, step);
    }
    return 0;
}

int study_prepare(struct study *study, const struct study_request *request, struct error *err)
{
    *study = (struct study){.request = request};
    if (study_read_request(study, err) < 0)
        return error_result(err);
    double count = (double)request->traces.count * (double)study->lead_time_count *
                   (double)study->hit_goal_count * (double)study->seeds.count *
                   (double)study->candidates.count;
    if (count > MOST_RUNS)
        return error_set(err, E2BIG, "that makes %.0f runs, and the limit is %d", count, MOST_RUNS);

    study->trace_count = request->traces.count;
    study->traces = xcalloc(study->trace_count * study->seeds.count, sizeof *study->traces);
    for (size_t i = 0; i < study->trace_count; i++)
        if (load_trace(study, i, err) < 0)
            return error_result(err);

    study->run_count = (size_t)count;
    study->runs = xcalloc(study->run_count, sizeof *study->runs);
    study->results = shared_new(study->run_count * sizeof *study->results);
    for (size_t i = 0; i < study->run_count; i++)
        study->runs[i] = plan_run(study, i);
    return request->with_series ? plan_series(study, err) : 0;
}

int study_play(struct study *study, struct error *err)
{
    if (runs_play(study->runs, study->run_count, study->jobs, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < study->run_count; i++) {
        const struct run *run = &study->runs[i];
        const struct score *score = &run->result->score;
        if (score->estimator_errors)
            log_warning("%s: estimator \"%s\" failed or gave an absurd answer %" PRIu64 " times; %s",
                        run->scenario.trace->name, run->candidate->label, score->estimator_errors,
                        score->last_error[0] ? score->last_error
                                             : "its targets were held to the pool's bounds");
        if (score->most_waiting > MAX_WAITING_CLAIMS)
            log_warning(
                "%s: with estimator \"%s\", %u claims waited at once; a manager refuses those beyond %d",
                run->scenario.trace->name, run->candidate->label, score->most_waiting, MAX_WAITING_CLAIMS);
    }
    return 0;
}

struct summary study_summary(const struct study *study, size_t candidate)
{
    double logs = 0;
    double count = 0;
    double shortfall = -INFINITY;
    for (size_t i = candidate; i < study->run_count; i += study->candidates.count, count++) {
        const struct run *run = &study->runs[i];
        logs += log(run->result->vs_fixed);
        shortfall = fmax(shortfall, run->scenario.limits.hit_goal - run_hit_rate(run));
    }
    return (struct summary){exp(logs / count), shortfall};
}

void study_clear(struct study *study)
{
    for (size_t i = 0; i < study->run_count; i++) {
        series_free(study->runs[i].series);
        series_free(study->runs[i].plot);
    }
    for (size_t i = 0; i < study->trace_count * study->seeds.count; i++)
        trace_clear(&study->traces[i]);
    shared_free(study->results, study->run_count * sizeof *study->results);
    free(study->runs);
    free(study->traces);
    free(study->hit_goals);
    free(study->lead_times);
    strv_clear(&study->lead_texts);
    times_clear(&study->seeds);
    candidates_clear(&study->candidates);
    config_free(study->config);
}
