#include "plugins/estimators/mpc/forecast.h"

enum {
    MOST_LOOKS = 64
};

/* A quarter of an hour, two hours and two weeks of history. */
static const struct {
    double bin;
    size_t capacity;
} resolutions[SEASONS] = {{0.1, 1 << 13}, {1, 1 << 13}, {10, 1 << 17}};

static const double finest_bin = 1.0 / 20; /* of the lead time; a finer one could not matter */
static const double remembered_claims = 3000;
static const double remembered_periods = 3;
static const double remembered_seconds = 3600;
static const double remembered_lead_times = 200;
static const double trial_lead_times = 30; /* for a season, so that luck cannot explain its success */
static const double loss_to_adopt = 0.9;   /* of the loss of the model in use */

double memory_kept(double lead_time, double period, double age, double elapsed, double claims)
{
    double span =
        fmax(fmax(remembered_seconds, remembered_lead_times * lead_time), remembered_periods * period);
    double usual = fmin(elapsed / span, claims / remembered_claims);
    double early = fmin(elapsed / (age + elapsed) / 2, claims);
    return exp(-fmax(usual, early));
}

static void model_init(struct model *model, const struct season *season, double time)
{
    *model = (struct model){.season = season, .bank.time = time};
    blend_init(&model->blend);
}

static bool is_running(const struct model *model)
{
    return !model->season || model->season->period > 0;
}

void forecast_init(struct forecast *self, double origin, bool seasonal)
{
    *self = (struct forecast){.chosen = self->models, .last_claim = origin, .seasonal = seasonal};
    model_init(self->models, NULL, origin);
    for (int i = 0; i < SEASONS; i++) {
        season_init(&self->seasons[i], resolutions[i].bin, resolutions[i].capacity, origin);
        model_init(&self->models[1 + i], &self->seasons[i], origin);
    }
}

void forecast_clear(struct forecast *self)
{
    arrivals_clear(&self->arrivals);
    for (int i = 0; i < SEASONS; i++)
        season_clear(&self->seasons[i]);
}

/* What a season expects for a stock that is set at some time from `from` to `to`, at a level of 1. */
struct shape {
    double claims;     /* in the busiest lead time */
    double final_rate; /* a lead time later */
    bool beside_a_peak;
};

static struct shape shape_of(const struct forecast *self, const struct season *season, double from, double to)
{
    double lead_time = self->lead_time;
    struct shape shape = {season_claims(season, from, from + lead_time), 1};
    if (!season)
        return shape;
    /* Its timing is only as exact as its bins, the calls and the lead time are. */
    to = fmax(to, from + season->bin / 2 + lead_time / STEPS_PER_LEAD_TIME + 2 * self->lead_time_deviation);
    int looks = (int)fmin(ceil((to - from) / fmax(season->bin, lead_time / 4)), MOST_LOOKS);
    for (int i = 1; i <= looks; i++) {
        double time = from + (to - from) * i / looks;
        shape.claims = fmax(shape.claims, season_claims(season, time, time + lead_time));
    }
    shape.final_rate =
        season_claims(season, from + lead_time, to + lead_time + season->bin) / (to + season->bin - from);
    double reach = fmax(4 * season->bin, season->period / 20);
    double around = season_claims(season, from - reach, from + lead_time + reach) / (lead_time + 2 * reach);
    shape.beside_a_peak = around > 2 * shape.claims / lead_time;
    return shape;
}

/* What followed the moment at which the models stand. */
struct lesson {
    double width;
    double count;
    struct moments queues;   /* of the claims that came one lead time later, within `width` */
    struct moments backlogs; /* of those among them that would find the starts behind */
    bool calm;               /* the starts keep up */
};

static struct lesson next_lesson(struct forecast *self, double now, double max_starting)
{
    const struct arrivals *arrivals = &self->arrivals;
    double time = self->models->bank.time;
    double lead_time = self->lead_time;
    uint64_t first = arrivals_after(arrivals, time);
    /* Deep in a lull every moment teaches the same, so the steps grow. */
    double clear = fmin(arrivals_time(arrivals, first), now) - time - lead_time;
    double step = lead_time / STEPS_PER_LEAD_TIME;
    struct lesson lesson = {.width = fmax(step, fmin(clear - step, (time - self->last_claim) / 8))};

    uint64_t claim = arrivals_after(arrivals, time + lead_time);
    lesson.count = (double)(claim - first);
    for (; arrivals_time(arrivals, claim) <= time + lead_time + lesson.width; claim++) {
        double ahead = arrivals_ahead_of(arrivals, claim, lead_time);
        moments_add(&lesson.queues, moments_of(ahead, 1), 1);
        if (self->backlog > ahead)
            moments_add(&lesson.backlogs, moments_of(self->backlog, 1), 1);
        self->backlog++;
    }
    lesson.calm = self->backlog <= max_starting / 2;
    self->backlog = fmax(0, self->backlog - max_starting * lesson.width / lead_time);
    return lesson;
}

static void learn_spread(struct model *model, const struct lesson *lesson, struct shape shape, double level,
                         double weight)
{
    struct spread *spread = &model->spreads[shape.beside_a_peak];
    double forecast = level * shape.claims;
    double surplus = lesson->queues.weight - level * shape.final_rate * lesson->width;
    spread_learn(spread->counts, forecast, moments_of(lesson->count, weight));
    spread_learn(spread->rates, forecast, moments_of(forecast + surplus / weight, weight));
    spread_learn(spread->queues, forecast, lesson->queues);
    /* Once the starts have fallen behind, more stock is not to be had: it had to be there before. A season
     * shows such a peak coming, and then the plan deals with it. */
    if (!model->season)
        spread_learn(spread->queues, model->calm_forecast, lesson->backlogs);
    if (lesson->calm)
        model->calm_forecast = forecast;
}

/* Returns its loss. */
static double learn(const struct forecast *self, struct model *model, const struct lesson *lesson)
{
    double forecasts[AVERAGES];
    double lead_time = self->lead_time;
    double time = model->bank.time;
    double shape = season_claims(model->season, time, time + lead_time);
    bank_levels(&model->bank, model->season, lead_time, forecasts);
    double level = blend_apply(&model->blend, forecasts);
    for (int i = 0; i < AVERAGES; i++)
        forecasts[i] *= shape;

    double weight = lesson->width / lead_time;
    double claims = lesson->queues.weight;
    double kept =
        memory_kept(lead_time, model->season ? model->season->period : 0, model->age, lesson->width, claims);
    spread_fade(&model->spreads[0], kept);
    spread_fade(&model->spreads[1], kept);
    learn_spread(model, lesson, shape_of(self, model->season, time, time), level, weight);
    blend_learn(&model->blend, forecasts, lesson->count, weight, kept);
    return weight * (lesson->count - level * shape) * (lesson->count - level * shape);
}

static void take_lesson(struct forecast *self, const struct lesson *lesson, bool lead_time_known)
{
    double time = self->models->bank.time;
    double until = time + lesson->width;
    double plain_loss = 0;
    for (struct model *model = self->models; model <= self->models + SEASONS; model++) {
        if (!is_running(model))
            continue;
        bool informed = lead_time_known && (model->season || model->age >= self->lead_time);
        double loss = informed ? learn(self, model, lesson) : 0;
        if (model->season) {
            double span =
                fmax(remembered_periods * model->season->period, trial_lead_times * self->lead_time);
            model->loss = model->loss * exp(-lesson->width / span) + loss;
            model->plain_loss = model->plain_loss * exp(-lesson->width / span) + plain_loss;
        } else {
            plain_loss = loss;
        }
        model->age += lesson->width;
        bank_advance(&model->bank, &self->arrivals, model->season, self->lead_time, until);
    }
    uint64_t after = arrivals_after(&self->arrivals, until);
    if (after > arrivals_after(&self->arrivals, time))
        self->last_claim = arrivals_time(&self->arrivals, after - 1);
}

/* `behind` is how much is still to be learned. A search whose result would be out of date by then is saved.
 */
static void follow_seasons(struct forecast *self, double behind)
{
    double time = self->models->bank.time;
    for (int i = 0; self->seasonal && i < SEASONS; i++) {
        struct season *season = &self->seasons[i];
        season_count(season, &self->arrivals, time);
        bool needless = i + 1 < SEASONS && season->bin < finest_bin * self->lead_time;
        if (needless || behind > season->bin * (double)season->capacity)
            season->period = 0;
        else if (season_search(season, self->chosen->season == season))
            model_init(&self->models[1 + i], season, time);
    }
}

/* As a share of the plain model's loss. A season must have been tried for a whole period. */
static double relative_loss(const struct forecast *self, const struct model *model)
{
    if (!model->season)
        return 1;
    bool tried =
        is_running(model) && model->age >= fmax(model->season->period, trial_lead_times * self->lead_time);
    return tried && model->plain_loss > 0 ? model->loss / model->plain_loss : INFINITY;
}

static void choose_model(struct forecast *self)
{
    if (relative_loss(self, self->chosen) > 1)
        self->chosen = self->models;
    for (const struct model *model = self->models + 1; model <= self->models + SEASONS; model++)
        if (relative_loss(self, model) < loss_to_adopt * relative_loss(self, self->chosen))
            self->chosen = model;
}

void forecast_update(struct forecast *self, const struct warmcell_observation *seen,
                     const struct lead_time *lead_time)
{
    double now = seconds(seen->now);
    self->lead_time = lead_time->value;
    self->lead_time_deviation = lead_time->deviation;
    arrivals_add(&self->arrivals, seen);
    while (self->models->bank.time + self->lead_time * (1 + 1.0 / STEPS_PER_LEAD_TIME) < now) {
        struct lesson lesson = next_lesson(self, now, seen->max_starting);
        take_lesson(self, &lesson, lead_time->samples > 0);
        follow_seasons(self, now - self->models->bank.time);
    }
    arrivals_forget_until(&self->arrivals, self->models->bank.time);
    choose_model(self);

    double levels[AVERAGES];
    struct bank bank = self->chosen->bank;
    bank_advance(&bank, &self->arrivals, self->chosen->season, self->lead_time, now);
    bank_levels(&bank, self->chosen->season, self->lead_time, levels);
    self->level = blend_apply(&self->chosen->blend, levels);
}

double forecast_claims(const struct forecast *self, double from, double to)
{
    return self->level * season_claims(self->chosen->season, from, to);
}

struct outlook forecast_outlook(const struct forecast *self, double from, double to)
{
    struct shape shape = shape_of(self, self->chosen->season, from, to);
    return spread_apply(&self->chosen->spreads[shape.beside_a_peak], self->level * shape.claims,
                        self->level * shape.final_rate, self->lead_time);
}

double forecast_period(const struct forecast *self)
{
    return self->chosen->season ? self->chosen->season->period : 0;
}
