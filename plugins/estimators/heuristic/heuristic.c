/* The claims expected in one lead time, plus safety stock.
 *
 * Every claim starts a replacement, so a claim is a hit when fewer than `target` others came in the lead time
 * before it. The safety stock is what that takes for Poisson claims, or what past claims have shown that it
 * takes, whichever is more. */
#include "lib/base/memory.h"
#include "lib/estimator/arrivals.h"

enum {
    SHORTFALL_BINS = 160
};

static const double forgotten_claims = 0.01; /* with less left in the long average, the pool is unused */
static const double rate_error = 0.1;        /* by which a rate may be off, a lead time later */
static const double bins_per_e = 12;
static const double remembered_claims = 2000;

struct rates {
    double time;
    struct average recent; /* reacts to a burst */
    struct average usual;  /* remembers demand through a lull */
};

struct heuristic {
    double fixed_window; /* 0 to follow the lead time */
    double safety;

    bool begun;
    double window;
    double last_claim;
    struct lead_time lead_time;
    struct arrivals arrivals; /* since `earlier` */
    struct rates present;
    struct rates earlier; /* a lead time before the last claim */
    /* By how much claims needed more stock than was expected, on a logarithmic scale. */
    double shortfalls[SHORTFALL_BINS];
    double surplus_level;
};

static double recent_span(const struct heuristic *self)
{
    return fmin(self->window, fmax(1, self->lead_time.value / 2));
}

static void pass(const struct heuristic *self, struct rates *rates, double until)
{
    double elapsed = fmax(0, until - rates->time);
    average_pass(&rates->recent, recent_span(self), elapsed);
    average_pass(&rates->usual, self->window, elapsed);
    rates->time += elapsed;
}

static void count_claim(const struct heuristic *self, struct rates *rates, double time)
{
    pass(self, rates, time);
    rates->recent.claims++;
    rates->usual.claims++;
}

static double expected_claims(const struct heuristic *self, const struct rates *rates)
{
    double lead_time = self->lead_time.value;
    double least_time = recent_span(self);
    return lead_time * (average_rate(&rates->recent, least_time) + average_rate(&rates->usual, least_time)) /
           2;
}

static void judge_claim(struct heuristic *self, uint64_t claim)
{
    struct arrivals *arrivals = &self->arrivals;
    double time = arrivals_time(arrivals, claim);
    double decided_at = time - self->lead_time.value;
    for (uint64_t old = arrivals->first; arrivals_time(arrivals, old) <= decided_at; old++)
        count_claim(self, &self->earlier, arrivals_time(arrivals, old));
    arrivals_forget_until(arrivals, decided_at);
    pass(self, &self->earlier, decided_at);
    if (!lead_time_is_settled(&self->lead_time, time))
        return;
    double needed = arrivals_ahead_of(arrivals, claim, self->lead_time.value) + 1;
    double shortfall = fmax(0, needed - expected_claims(self, &self->earlier));
    self->shortfalls[(int)fmin(bins_per_e * log1p(shortfall), SHORTFALL_BINS - 1)] += 1;
}

static void observe(struct heuristic *self, const struct warmcell_observation *seen)
{
    double now = seconds(seen->now);
    if (!self->begun) /* the time before the first claim says nothing of the rate */
        self->present.time = self->earlier.time = seen->claim_count ? seconds(seen->claim_times[0]) : now;
    self->begun |= seen->claim_count > 0;

    /* The memory lasts some thousand claims, and at least ten windows. */
    double fading =
        fmin(seen->claim_count / remembered_claims, (now - self->last_claim) / (10 * self->window));
    for (int i = 0; seen->claim_count && i < SHORTFALL_BINS; i++)
        self->shortfalls[i] *= exp(-fmax(0, fading));
    arrivals_add(&self->arrivals, seen);
    for (uint32_t i = 0; i < seen->claim_count; i++) {
        self->last_claim = seconds(seen->claim_times[i]);
        count_claim(self, &self->present, self->last_claim);
        judge_claim(self, self->arrivals.end - seen->claim_count + i);
    }
    pass(self, &self->present, now);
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

/* The shortfall that all but 1 - `goal` of the claims stayed within. */
static double proven_stock(const struct heuristic *self, double goal)
{
    double allowed = 0;
    for (int i = 0; i < SHORTFALL_BINS; i++)
        allowed += (1 - goal) * self->shortfalls[i];
    for (int i = SHORTFALL_BINS; i-- > 0; allowed -= self->shortfalls[i])
        if (self->shortfalls[i] > allowed)
            return expm1((i + 1 - allowed / self->shortfalls[i]) / bins_per_e);
    return 0;
}

static double safety_stock_for(const struct heuristic *self, double expected, double goal)
{
    double for_chance = poisson_stock(fmax(expected, 1e-9), goal) - expected;
    double widened = for_chance * sqrt(1 + rate_error * rate_error * floor(expected));
    return self->safety *
           fmax(0, fmax(widened, proven_stock(self, goal) - 0.5)); /* the target is rounded up */
}

static int32_t heuristic_decide(void *instance, const struct warmcell_observation *seen,
                                struct warmcell_decision *decision, struct warmcell_message *failure)
{
    (void)failure;
    struct heuristic *self = instance;
    double elapsed = seconds(seen->now) - self->present.time;
    lead_time_update(&self->lead_time, seen);
    double lead_time = self->lead_time.value;
    self->window = self->fixed_window > 0 ? self->fixed_window : fmax(60, 3 * lead_time);
    observe(self, seen);

    double expected = fmin(expected_claims(self, &self->present), largest_target(seen));
    bool in_use = self->present.usual.claims >= forgotten_claims;
    double safety_stock = in_use ? safety_stock_for(self, expected, seen->hit_goal) : 0;
    decision->target = in_use ? fmin(ceil(expected + safety_stock - 1e-9), largest_target(seen)) : 0;

    /* A start is dear, so a surplus goes slowly: claims may use it up first. */
    self->surplus_level = fmax(decision->target, self->surplus_level * exp(-fmax(0, elapsed) / self->window));
    decision->discard_above = ceil(self->surplus_level - 0.5);

    /* Without a claim, both only fall. So once they are down to the pool's minimum, it needs no ticks. */
    ask_for_calls(&self->lead_time, fmin(seconds(seen->now) - self->last_claim, self->window),
                  decision->discard_above <= seen->min, seen, decision);
    add_number(decision, "claims_per_second", expected / lead_time);
    add_number(decision, "lead_time_seconds", lead_time);
    add_number(decision, "safety_stock", safety_stock);
    return 0;
}

static int32_t heuristic_open(const struct warmcell_host *host, void **instance,
                              struct warmcell_message *failure)
{
    (void)failure;
    struct heuristic *self = *instance = xcalloc(1, sizeof *self);
    self->fixed_window = seconds(host->option_integer(host, "window"));
    self->safety = host->option_number(host, "safety");
    return 0;
}

static void heuristic_close(void *instance)
{
    struct heuristic *self = instance;
    arrivals_clear(&self->arrivals);
    free(self);
}

static const struct warmcell_option options[] = {
    {.name = "window",
     .type = WARMCELL_OPTION_DURATION,
     .minimum = 1e5,
     .maximum = 7 * 86400e6,
     .help = "how long demand is remembered; by default three lead times, and at least a minute"},
    {.name = "safety",
     .type = WARMCELL_OPTION_NUMBER,
     .default_value = "1",
     .maximum = 100,
     .help = "multiplies the safety stock"},
    {0},
};

static const struct warmcell_estimator calls = {
    .common = {.size = sizeof calls, .open = heuristic_open, .close = heuristic_close},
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
