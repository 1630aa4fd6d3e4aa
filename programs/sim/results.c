#include "programs/sim/results.h"

#include <inttypes.h>
#include <math.h>

#include "lib/base/text.h"

static void add_number(struct strv *cells, int decimals, double number)
{
    if (isfinite(number))
        strv_addf(cells, "%.*f", decimals, number);
    else
        strv_add(cells, "-");
}

static void add_row(const struct study *study, const struct run *run, struct strv *cells)
{
    const struct result *result = run->result;
    const struct score *score = &result->score;
    if (study->trace_count > 1)
        strv_add(cells, run->scenario.trace->name);
    if (study->lead_time_count > 1)
        strv_add(cells, run->scenario.lead_time.text);
    if (study->seeds.count > 1)
        strv_addf(cells, "%" PRIu64, run->scenario.seed);
    if (run->candidate->sized_in_hindsight)
        strv_addf(cells, "%s size=%u (hindsight)", run->candidate->label, result->size);
    else
        strv_add(cells, run->candidate->label);
    strv_addf(cells, "%.6g%%", 100 * run->scenario.limits.hit_goal);
    strv_addf(cells, "%" PRIu64, score->claims);
    strv_addf(cells, "%.2f%%", floor(10000 * run_hit_rate(run) + 1e-9) / 100); /* 100% means every claim */
    add_number(cells, 3, seconds_of((double)score->waited) / (double)score->claims);
    add_number(cells, 3, seconds_of((double)result->p99_wait));
    add_number(cells, 1, seconds_of((double)score->cost));
    add_number(cells, 3, result->vs_fixed);
    if (run->timed)
        add_number(cells, 3, (double)result->p99_decision / MILLISECOND);
}

size_t results_table(const struct study *study, struct strv *cells)
{
    if (study->trace_count > 1)
        strv_add(cells, "trace");
    if (study->lead_time_count > 1)
        strv_add(cells, "lead time");
    if (study->seeds.count > 1)
        strv_add(cells, "seed");
    STRV_ADD(cells, "estimator", "goal", "claims", "hit rate", "mean wait (s)", "P99 wait (s)", "cost (s)",
             "vs_fixed");
    if (study->request->timed)
        strv_add(cells, "P99 decision (ms)");
    size_t columns = cells->count;
    for (size_t i = 0; i < study->run_count; i++)
        add_row(study, &study->runs[i], cells);
    return columns;
}

size_t results_summary_table(const struct study *study, struct strv *cells)
{
    STRV_ADD(cells, "estimator", "vs_fixed (geometric mean)", "worst hit rate less its goal (points)");
    size_t columns = cells->count;
    for (size_t i = 0; i < study->candidates.count; i++) {
        const struct candidate *candidate = &study->candidates.items[i];
        struct summary summary = study_summary(study, i);
        strv_addf(cells, "%s%s", candidate->label, candidate->sized_in_hindsight ? " (hindsight)" : "");
        add_number(cells, 3, summary.vs_fixed);
        strv_addf(cells, "%+.2f", -100 * summary.shortfall);
    }
    return columns;
}

static json_t *text_json(const char *text)
{
    autofree char *copy = xstrdup(text);
    text_make_printable(copy);
    return json_string(copy);
}

static json_t *number_json(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

static json_t *seconds_json(__int128 microseconds)
{
    return json_real(seconds_of((double)microseconds));
}

static json_t *count_json(uint64_t count)
{
    return json_integer((json_int_t)count);
}

static json_t *value_json(const struct option_value *value)
{
    json_t *list = NULL;
    switch (value->option->type) {
    case WARMCELL_OPTION_BOOL:
        return json_boolean(value->integer);
    case WARMCELL_OPTION_NUMBER:
        return json_real(value->number);
    case WARMCELL_OPTION_DURATION:
        return seconds_json(value->integer);
    case WARMCELL_OPTION_STRING:
        return text_json(value->string);
    case WARMCELL_OPTION_STRINGS:
        list = json_array();
        for (size_t i = 0; i < value->strings.count; i++)
            json_array_append_new(list, text_json(value->strings.items[i]));
        return list;
    default:
        return json_integer(value->integer);
    }
}

static json_t *options_json(const struct run *run)
{
    const struct options *options = &run->candidate->choice.options;
    json_t *object = json_object();
    for (size_t i = 0; i < options->count; i++)
        if (options->values[i].given)
            json_object_set_new(object, options->values[i].option->name, value_json(&options->values[i]));
    if (run->candidate->sized_in_hindsight)
        json_object_set_new(object, "size", json_integer(run->result->size));
    return object;
}

/* The trace's name is not in it: a result depends on the claims, and not on the file that held them. */
json_t *results_run_json(const struct run *run)
{
    const struct scenario *scenario = &run->scenario;
    const struct result *result = run->result;
    const struct score *score = &result->score;
    const struct {
        const char *name;
        json_t *value; /* NULL to leave it out */
    } fields[] = {
        {"estimator", text_json(run->candidate->choice.plugin->descriptor.name)},
        {"options", options_json(run)},
        {"lead_time", text_json(scenario->lead_time.text)},
        {"hit_goal", json_real(scenario->limits.hit_goal)},
        {"seed", count_json(scenario->seed)},
        {"warmup_seconds", seconds_json(scenario->warmup)},
        {"scored_seconds", seconds_json(scenario_scored_time(scenario, 0, NEVER))},
        {"claims", count_json(score->claims)},
        {"hits", count_json(score->hits)},
        {"hit_rate", json_real(run_hit_rate(run))},
        {"mean_wait_seconds", json_real(seconds_of((double)score->waited) / (double)score->claims)},
        {"p99_wait_seconds", seconds_json(result->p99_wait)},
        {"max_wait_seconds", seconds_json(result->max_wait)},
        {"idle_seconds", seconds_json(score->idle)},
        {"mean_ready", number_json(run_mean_cost(run, (double)score->idle))},
        {"discarded", count_json(score->discarded)},
        {"cost_seconds", seconds_json(score->cost)},
        {"vs_fixed", number_json(result->vs_fixed)},
        {"created", count_json(score->created)},
        {"decisions", count_json(result->decisions)},
        {"estimator_errors", count_json(score->estimator_errors)},
        {"p50_decision_seconds", run->timed ? seconds_json(result->p50_decision) : NULL},
        {"p99_decision_seconds", run->timed ? seconds_json(result->p99_decision) : NULL},
        {"max_decision_seconds", run->timed ? seconds_json(result->max_decision) : NULL},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (fields[i].value)
            json_object_set_new(object, fields[i].name, fields[i].value);
    return object;
}

json_t *results_json(const struct study *study)
{
    json_t *runs = json_array();
    json_t *summaries = json_array();
    for (size_t i = 0; i < study->run_count; i++) {
        const struct run *run = &study->runs[i];
        json_t *object = json_pack("{so so}", "trace", text_json(run->scenario.trace->name), "label",
                                   text_json(run->candidate->label));
        json_object_update_new(object, results_run_json(run));
        json_array_append_new(runs, object);
    }
    for (size_t i = 0; i < study->candidates.count; i++) {
        struct summary summary = study_summary(study, i);
        json_array_append_new(summaries,
                              json_pack("{so so sf}", "label", text_json(study->candidates.items[i].label),
                                        "geometric_mean_vs_fixed", number_json(summary.vs_fixed),
                                        "worst_shortfall", summary.shortfall));
    }
    return json_pack("{so so}", "runs", runs, "summary", summaries);
}
