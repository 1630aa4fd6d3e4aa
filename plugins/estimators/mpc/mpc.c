/* Model predictive control: forecast demand, price a miss, plan the stock over a horizon, and take the plan's
 * first step. docs/estimators.md has the equations. */
#include <gsl/gsl_errno.h>
#include <stdio.h>

#include "lib/base/memory.h"
#include "plugins/estimators/mpc/forecast.h"
#include "plugins/estimators/mpc/plan.h"
#include "plugins/estimators/mpc/price.h"

enum {
    PROMISES = 12
};

/* The highest target in a part of the last lead time, plus the claims that had come by then. */
struct promise {
    double since, until;
    double level;
};

struct mpc {
    double horizon; /* in lead times */
    bool seasonal;

    bool begun; /* with the first claim */
    double last_call;
    double last_claim;
    uint64_t claims, hits;
    struct lead_time lead_time;
    struct forecast forecast;
    struct price price;
    struct problem problem;
    struct promise promises[PROMISES];
    int newest_promise;
};

static void observe(struct mpc *self, const struct warmcell_observation *seen)
{
    double now = seconds(seen->now);
    const struct model *before = self->forecast.chosen;
    if (seen->claim_count)
        self->last_claim = seconds(seen->claim_times[seen->claim_count - 1]);
    forecast_update(&self->forecast, seen, &self->lead_time);
    if (self->forecast.chosen != before)
        price_forget_forecasts(&self->price);

    double claims = (double)(seen->total_claims - self->claims);
    if (lead_time_is_settled(&self->lead_time, now))
        price_book(&self->price, claims, claims - (double)(seen->total_hits - self->hits), seen->hit_goal,
                   self->lead_time.value);
    self->claims = seen->total_claims;
    self->hits = seen->total_hits;
}

/* With few starts at a time, the stock for a peak must be built up long before it. */
static double horizon_of(const struct mpc *self, const struct warmcell_observation *seen)
{
    double now = seconds(seen->now);
    double lead_time = self->lead_time.value;
    double period = forecast_period(&self->forecast);
    double build_up = forecast_claims(&self->forecast, now, now + period) / seen->max_starting * lead_time;
    return self->horizon * lead_time + (seen->max_starting == WARMCELL_NO_LIMIT ? 0 : fmin(build_up, period));
}

static void pose_problem(struct mpc *self, const struct warmcell_observation *seen)
{
    struct problem *problem = &self->problem;
    double now = seconds(seen->now);
    double lead_time = problem->lead_time = self->lead_time.value;
    double horizon = horizon_of(self, seen);
    problem->stage_count = (int)fmin(ceil(2 * horizon / lead_time - 1e-9), MOST_STAGES);
    double length = problem->stage_length = horizon / problem->stage_count;
    problem->starts_per_stage =
        seen->max_starting == WARMCELL_NO_LIMIT ? INFINITY : seen->max_starting * length / lead_time;
    problem->stock = (double)seen->ready + seen->provisioning - seen->waiting;
    problem->least = seen->min;
    problem->most = largest_target(seen);

    const struct season *season = self->forecast.chosen->season;
    for (int i = 0; i < problem->stage_count; i++) {
        struct stage *stage = &problem->stages[i];
        double from = now + i * length;
        stage->outlook = forecast_outlook(&self->forecast, from, from + (i ? length : 0));
        const struct distribution *count = &stage->outlook.count;
        double claims =
            season ? forecast_claims(&self->forecast, from, from + length) : count->mean * length / lead_time;
        stage->claims = (struct distribution){claims, claims * count->variance / fmax(count->mean, 1e-9)};
    }
}

static struct plan make_plan(struct mpc *self, const struct warmcell_observation *seen)
{
    struct problem *problem = &self->problem;
    const struct outlook *outlook = &problem->stages->outlook;
    pose_problem(self, seen);
    struct grid grid = plan_grid(problem);
    struct curves curves;
    curves_compute(&curves, &grid, outlook);

    /* A call that ends a lull does not speak for the lull. */
    double lead_time = self->lead_time.value;
    double elapsed = fmax(seconds(seen->now) - self->last_call, 1e-3);
    if (seen->claim_count)
        elapsed = fmin(elapsed, fmax(lead_time / 4, 0.05));
    double kept =
        memory_kept(lead_time, forecast_period(&self->forecast), self->price.age, elapsed, seen->claim_count);
    price_expect(&self->price, &grid, &curves, outlook, elapsed, kept);
    problem->miss_price = price_of_a_miss(&self->price, seen->hit_goal, lead_time);
    return plan_solve(problem, &grid, &curves);
}

/* A plan begins a lead time from now. Until then, the stock that earlier plans set aside must stay. */
static double promised_stock(struct mpc *self, const struct warmcell_observation *seen, double target)
{
    double now = seconds(seen->now);
    double lead_time = self->lead_time.value;
    struct promise *newest = &self->promises[self->newest_promise];
    if (now >= newest->since + lead_time / (PROMISES - 2) || now < newest->since) {
        self->newest_promise = (self->newest_promise + 1) % PROMISES;
        newest = &self->promises[self->newest_promise];
        *newest = (struct promise){.since = now};
    }
    newest->until = now + lead_time * (1 + 1.0 / (PROMISES - 2));
    newest->level = fmax(newest->level, target + (double)seen->total_claims);

    double level = 0;
    for (int i = 0; i < PROMISES; i++)
        level = self->promises[i].until > now ? fmax(level, self->promises[i].level) : level;
    return level - (double)seen->total_claims;
}

static int32_t mpc_decide(void *instance, const struct warmcell_observation *seen,
                          struct warmcell_decision *decision, struct warmcell_message *failure)
{
    (void)failure;
    struct mpc *self = instance;
    double now = seconds(seen->now);
    lead_time_update(&self->lead_time, seen);
    if (!self->begun && !seen->claim_count) {
        decision->target = 0;
        ask_for_calls(&self->lead_time, 0, true, seen, decision);
        return 0;
    }
    if (!self->begun) {
        forecast_init(&self->forecast, seconds(seen->claim_times[0]) - 1e-3, self->seasonal);
        self->last_call = now;
        self->begun = true;
    }

    observe(self, seen);
    struct plan plan = make_plan(self, seen);
    const struct outlook *outlook = &self->problem.stages->outlook;
    self->last_call = now;
    decision->target = plan.target;
    decision->discard_above = fmax(plan.keep, promised_stock(self, seen, plan.target));

    const struct season *season = self->forecast.chosen->season;
    bool at_rest = !season && plan.target <= seen->min && self->problem.stock <= seen->min;
    ask_for_calls(&self->lead_time,
                  season ? fmin(now - self->last_claim, 4 * season->bin) : now - self->last_claim, at_rest,
                  seen, decision);
    add_number(decision, "claims_per_second", outlook->count.mean / self->lead_time.value);
    add_number(decision, "lead_time_seconds", self->lead_time.value);
    add_number(decision, "forecast", outlook->count.mean);
    add_number(decision, "forecast_deviation", sqrt(outlook->count.variance));
    add_number(decision, "miss_price_seconds", self->problem.miss_price);
    add_number(decision, "miss_debt", self->price.debt);
    add_number(decision, "period_seconds", forecast_period(&self->forecast));
    return 0;
}

static int32_t mpc_open(const struct warmcell_host *host, void **instance, struct warmcell_message *failure)
{
    (void)failure;
    gsl_set_error_handler_off(); /* else GSL would abort the manager; its results are checked instead */
    struct mpc *self = *instance = xcalloc(1, sizeof *self);
    self->horizon = host->option_number(host, "horizon");
    self->seasonal = host->option_integer(host, "seasonal");
    return 0;
}

static void mpc_close(void *instance)
{
    struct mpc *self = instance;
    forecast_clear(&self->forecast);
    free(self);
}

static const struct warmcell_option options[] = {
    {.name = "horizon",
     .type = WARMCELL_OPTION_NUMBER,
     .default_value = "4",
     .minimum = 1,
     .maximum = 1000,
     .help = "lead times to plan ahead; more are added when a peak must be built up under max_starting"},
    {.name = "seasonal",
     .type = WARMCELL_OPTION_BOOL,
     .default_value = "true",
     .help = "learn demand that repeats, with a period from seconds to a week"},
    {0},
};

static const struct warmcell_estimator calls = {
    .common = {.size = sizeof calls, .open = mpc_open, .close = mpc_close},
    .decide = mpc_decide,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ESTIMATOR),
    .name = "mpc",
    .version = WARMCELL_VERSION,
    .summary =
        "plans the cheapest stock that meets the hit goal, from a forecast that learns bursts and cycles",
    .calls = &calls.common,
    .options = options,
};
