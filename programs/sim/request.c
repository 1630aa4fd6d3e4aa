/* Turns the words of a request into values. */
#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <uv.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "programs/sim/study.h"

#define DEFAULT_HIT_GOAL 0.99

enum {
    MOST_SEEDS = 10000
};

static int split_list(const struct study *study, const char *flag, const struct strv *texts,
                      struct strv *parts, struct error *err)
{
    for (size_t i = 0; i < texts->count; i++)
        split_commas(texts->items[i], parts);
    if (parts->count > 1 && !study->request->sweeps)
        return error_set(err, EINVAL, "%s takes one value here; `warmcell compare` takes several", flag);
    return 0;
}

static int parse_ranged(const char *flag, const char *text, struct warmcell_option option, double *number,
                        struct error *err)
{
    struct option_value value = {.option = &option};
    int status = option_set(&value, text, err);
    *number = value.number;
    return status < 0 ? error_wrap(err, "%s", flag) : 0;
}

static int read_lead_times(struct study *study, struct error *err)
{
    struct strv *texts = &study->lead_texts;
    if (split_list(study, "--lead-time", &study->request->lead_times, texts, err) < 0)
        return error_result(err);
    study->lead_times = xcalloc(study->lead_time_count = texts->count, sizeof *study->lead_times);
    for (size_t i = 0; i < texts->count; i++) {
        char **text = &texts->items[i];
        if (**text && !(*text)[strspn(*text, "0123456789.")]) { /* so that a report shows the unit */
            autofree char *bare = *text;
            *text = xformat("%ss", bare);
        }
        if (lead_time_parse(*text, &study->lead_times[i], err) < 0)
            return error_wrap(err, "--lead-time");
    }
    return 0;
}

static int read_hit_goals(struct study *study, struct error *err)
{
    const struct warmcell_option goal = {
        .type = WARMCELL_OPTION_NUMBER, .minimum = 0.01, .maximum = 0.999999};
    autostrv struct strv texts = {0};
    if (split_list(study, "--hit-goal", &study->request->hit_goals, &texts, err) < 0)
        return error_result(err);
    study->hit_goals = xcalloc(study->hit_goal_count = MAX(1, texts.count), sizeof *study->hit_goals);
    study->hit_goals[0] = study->base.limits.hit_goal;
    for (size_t i = 0; i < texts.count; i++)
        if (parse_ranged("--hit-goal", texts.items[i], goal, &study->hit_goals[i], err) < 0)
            return error_result(err);
    return 0;
}

static int read_seeds(struct study *study, struct error *err)
{
    const struct warmcell_option seed = {.type = WARMCELL_OPTION_INTEGER, .maximum = 0x1p53 - 1};
    autostrv struct strv texts = {0};
    if (split_list(study, "--seed", &study->request->seeds, &texts, err) < 0)
        return error_result(err);
    if (!texts.count)
        times_add(&study->seeds, 1);
    for (size_t i = 0; i < texts.count; i++) {
        char *dots = study->request->sweeps ? strstr(texts.items[i], "..") : NULL;
        double first = 0;
        double last = 0;
        if (dots)
            *dots = '\0';
        if (parse_ranged("--seed", texts.items[i], seed, &first, err) < 0 ||
            parse_ranged("--seed", dots ? dots + 2 : texts.items[i], seed, &last, err) < 0)
            return error_result(err);
        if (last < first || last - first + (double)study->seeds.count >= MOST_SEEDS)
            return error_set(err, EINVAL, "--seed: a range goes upwards, and there are at most %d seeds",
                             MOST_SEEDS);
        for (int64_t number = (int64_t)first; number <= (int64_t)last; number++)
            times_add(&study->seeds, number);
    }
    return 0;
}

static int read_jobs(struct study *study, struct error *err)
{
    const struct warmcell_option option = {.type = WARMCELL_OPTION_INTEGER, .minimum = 1, .maximum = 512};
    double jobs = fmin(uv_available_parallelism(), option.maximum);
    if (study->request->jobs && parse_ranged("--jobs", study->request->jobs, option, &jobs, err) < 0)
        return error_result(err);
    study->jobs = (unsigned)jobs;
    return 0;
}

/* The config is left with only the pool that is played. */
static int read_pool(struct study *study, struct error *err)
{
    const struct study_request *request = study->request;
    struct pool_limits *limits = &study->base.limits;
    study->base = (struct scenario){.pool = request->pool ? request->pool : "default",
                                    .warmup = MAX(0, request->warmup),
                                    .lease = MAX(0, request->lease),
                                    .limits = {.max = WARMCELL_NO_LIMIT,
                                               .capacity = WARMCELL_NO_LIMIT,
                                               .max_starting = WARMCELL_NO_LIMIT,
                                               .hit_goal = DEFAULT_HIT_GOAL,
                                               .start_timeout = NEVER,
                                               .endless_queue = true}};
    if (!request->config)
        return 0;
    study->config = config_load(request->config, false, err);
    int index = study->config ? config_find_pool(study->config, request->pool, err) : -1;
    if (index < 0)
        return study->config ? error_wrap(err, "%s", request->config) : error_result(err);
    config_keep_pool(study->config, (size_t)index);

    const struct pool_config *pool = study->config->pools;
    study->base.pool = pool->name;
    limits->min = pool->min;
    limits->max = pool->max;
    limits->capacity = pool->capacity;
    limits->hit_goal = pool->hit_goal;
    if (pool->max_starting)
        limits->max_starting = pool->max_starting;
    else
        log_info("pool \"%s\" sets no max_starting, so starts are not limited here, though its allocator may "
                 "limit them; `warmcell check --json` shows that",
                 pool->name);
    return 0;
}

static int read_estimators(struct study *study, struct error *err)
{
    const struct study_request *request = study->request;
    const struct config *config = study->config;
    autostrv struct strv names = {0};
    for (size_t i = 0; i < request->estimators.count; i++)
        if (request->sweeps)
            split_commas(request->estimators.items[i], &names);
        else
            strv_add(&names, request->estimators.items[i]);
    if (!names.count && request->sweeps)
        STRV_ADD(&names, "fixed", "heuristic", "pid", "mpc");
    if (!names.count)
        strv_add(&names, config ? config->pools->estimator.plugin->path : "heuristic");

    const struct candidate_request wanted = {.kind = WARMCELL_KIND_ESTIMATOR,
                                             .names = &names,
                                             .settings = &request->settings,
                                             .folders = config ? &config->plugin_path : &(struct strv){0},
                                             .configured = config ? &config->pools->estimator : NULL,
                                             .sweeps = request->sweeps};
    return candidates_load(&study->candidates, &wanted, err);
}

int study_read_request(struct study *study, struct error *err)
{
    const struct study_request *request = study->request;
    if (request->time_unit && !trace_time_unit(request->time_unit))
        return error_set(err, EINVAL, "--time-unit: \"%s\" is not one of s, ms, us and ns",
                         request->time_unit);
    if (!request->series_step || !request->call_timeout)
        return error_set(err, EINVAL, "%s must be above 0",
                         request->call_timeout ? "--series-step" : "--patience");
    if (read_pool(study, err) < 0 || read_lead_times(study, err) < 0 || read_hit_goals(study, err) < 0 ||
        read_seeds(study, err) < 0 || read_jobs(study, err) < 0)
        return error_result(err);
    return read_estimators(study, err);
}

void study_request_clear(struct study_request *request)
{
    struct strv *lists[] = {&request->traces, &request->lead_times, &request->hit_goals,
                            &request->seeds,  &request->estimators, &request->settings};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        strv_clear(lists[i]);
}
