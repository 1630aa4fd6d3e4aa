/* The claims expected in one lead time, plus safety stock.
 *
 * Every claim starts a replacement, so a claim is a hit when fewer than `target` others came in the lead time
 * before it. That count is taken as Poisson, and the target is the smallest that meets the pool's hit goal.
 */
#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <warmcell/estimator.h>

/* Times are in seconds here. */
static const double first_lead_time = 1; /* until one is measured */
static const double lead_time_weight = 0.125;
static const double forgotten_claims = 0.01; /* with less left in the long average, the pool is unused */

/* Claims, each weighted by exp(-age / span). */
struct average {
    double weight;
    double span;
};

struct heuristic {
    double window; /* 0 to follow the lead time */
    double safety;
    double last_call;
    bool measured;
    double lead_time;
    double lead_deviation;
    struct average recent; /* reacts to a burst */
    struct average usual;  /* remembers demand through a lull */
    double surplus_level;
};

static double seconds(int64_t microseconds)
{
    return (double)microseconds / 1e6;
}

static double update_lead_time(struct heuristic *self, const struct warmcell_observation *seen)
{
    for (uint32_t i = 0; i < seen->lead_time_count; i++) {
        double error = seconds(seen->lead_times[i]) - self->lead_time;
        self->lead_time += self->measured ? lead_time_weight * error : error;
        self->lead_deviation += self->measured ? lead_time_weight * (fabs(error) - self->lead_deviation) : 0;
        self->measured = true;
    }
    /* Starts that are slower than any so far count before they finish. The median ignores one that hangs. */
    double in_flight = seen->start_age_count ? seconds(seen->start_ages[seen->start_age_count / 2]) : 0;
    return fmax(self->lead_time + self->lead_deviation, in_flight);
}

/* Returns claims a second. */
static double update_rate(struct average *average, double span, double elapsed,
                          const struct warmcell_observation *seen)
{
    if (average->span > 0)
        average->weight *= exp(-elapsed / average->span) * span / average->span;
    average->span = span;
    for (uint32_t i = 0; i < seen->claim_count; i++)
        average->weight += exp(-seconds(seen->now - seen->claim_times[i]) / span);
    return average->weight / span;
}

/* The smallest S with P(N < S) >= goal, for N ~ Poisson(mean). The sum skips the terms that are too small to
 * matter. */
static double poisson_stock(double mean, double goal)
{
    double count = fmax(0, floor(mean - 8 * sqrt(mean)));
    double term = exp(count * log(mean) - mean - lgamma_r(count + 1, &(int){0}));
    double below = term;
    while (below < goal && term > 0) {
        term *= mean / ++count;
        below += term;
    }
    return count + 1;
}

static int32_t heuristic_decide(void *instance, const struct warmcell_observation *seen,
                                struct warmcell_decision *decision, struct warmcell_message *failure)
{
    (void)failure;
    struct heuristic *self = instance;
    double elapsed = seconds(seen->now) - self->last_call;
    self->last_call = seconds(seen->now);

    double lead_time = fmax(update_lead_time(self, seen), 1e-6);
    double window = self->window > 0 ? self->window : fmax(60, 10 * lead_time);
    double rate = fmax(update_rate(&self->usual, window, elapsed, seen),
                       update_rate(&self->recent, fmin(window, fmax(2, 2 * lead_time)), elapsed, seen));
    double expected = rate * lead_time;
    bool in_use = self->usual.weight >= forgotten_claims;
    double safety_stock =
        in_use ? self->safety * fmax(0, poisson_stock(expected, seen->hit_goal) - expected) : 0;
    decision->target = in_use ? ceil(expected + safety_stock - 1e-9) : 0;

    /* A start is dear, so a surplus goes slowly: claims may use it up first. */
    self->surplus_level = fmax(decision->target, self->surplus_level * exp(-elapsed / window));
    decision->discard_above = self->surplus_level;

    /* Without a claim, both only fall. So once they are down to the pool's minimum, it needs no ticks. */
    decision->wake_on = WARMCELL_WAKE_ON_CLAIM | (self->measured ? 0 : WARMCELL_WAKE_ON_READY);
    if (floor(self->surplus_level) > seen->min)
        decision->next_call = seen->now + 1000000;

    decision->numbers[0] = (struct warmcell_number){"claims_per_second", rate};
    decision->numbers[1] = (struct warmcell_number){"lead_time_seconds", lead_time};
    decision->numbers[2] = (struct warmcell_number){"safety_stock", safety_stock};
    decision->number_count = 3;
    return 0;
}

static int32_t heuristic_open(const struct warmcell_host *host, void **instance,
                              struct warmcell_message *failure)
{
    (void)failure;
    struct heuristic *self = *instance = malloc(sizeof *self);
    if (!self)
        return -ENOMEM;
    *self = (struct heuristic){.window = seconds(host->option_integer(host, "window")),
                               .safety = host->option_number(host, "safety"),
                               .lead_time = first_lead_time};
    return 0;
}

static const struct warmcell_option options[] = {
    {.name = "window",
     .type = WARMCELL_OPTION_DURATION,
     .minimum = 1e5,
     .maximum = 7 * 86400e6,
     .help = "how long demand is remembered; by default ten lead times, and at least a minute"},
    {.name = "safety",
     .type = WARMCELL_OPTION_NUMBER,
     .default_value = "1",
     .maximum = 100,
     .help = "multiplies the safety stock; raise it for claims that come in bursts"},
    {0},
};

static const struct warmcell_estimator calls = {
    .common = {.size = sizeof calls, .open = heuristic_open, .close = free},
    .decide = heuristic_decide,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ESTIMATOR),
    .name = "heuristic",
    .version = WARMCELL_VERSION,
    .summary = "the average claim rate over the measured lead time, plus safety stock for the hit goal",
    .calls = &calls.common,
    .options = options,
};
