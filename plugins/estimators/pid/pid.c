/* Feed-forward of the claim rate, and a PID controller that sets the safety stock from the share of misses.
 *
 * A change of stock shows in the misses one lead time later. So the controller counts time in units of
 * several lead times, never in ticks, and its gains hold whatever the lead time is. */
#include "lib/base/memory.h"
#include "lib/estimator/estimator.h"

static const double forgotten_claims = 0.01; /* with less left in the long average, the pool is unused */
static const double rate_error = 0.08;       /* by which a rate may be off, a lead time later */
static const double misses_per_unit = 5;     /* that the goal allows in a unit of time, at least */
static const double lowest_output = -1.5;
static const double highest_output = 4;
static const double derivative_filter = 0.25; /* in the controller's units of time */

struct pid {
    double kp, ki, kd;

    bool begun;
    double time;
    double last_claim;
    uint64_t claims, hits;
    struct lead_time lead_time;
    struct average recent, usual;   /* for the rate */
    struct average lasting;         /* for the scale of the safety stock */
    struct average counted, missed; /* claims, as the controller sees them */

    double error;
    double slope;
    double integral;
    double surplus_level;
};

static double recent_span(const struct pid *self)
{
    return fmax(1, self->lead_time.value / 2);
}

static double usual_span(const struct pid *self)
{
    return fmax(60, 3 * self->lead_time.value);
}

static void observe(struct pid *self, const struct warmcell_observation *seen)
{
    for (uint32_t i = 0; i <= seen->claim_count; i++) {
        bool is_claim = i < seen->claim_count;
        double time = seconds(is_claim ? seen->claim_times[i] : seen->now);
        double elapsed = self->begun ? fmax(0, time - self->time) : 0;
        average_pass(&self->recent, recent_span(self), elapsed);
        average_pass(&self->usual, usual_span(self), elapsed);
        average_pass(&self->lasting, 10 * usual_span(self), elapsed);
        self->lasting.claims += is_claim;
        self->recent.claims += is_claim;
        self->usual.claims += is_claim;
        self->begun |= is_claim;
        self->time = time;
        self->last_claim = is_claim ? time : self->last_claim;
    }
}

/* Returns the logarithm of the factor for the safety stock. Only claims say anything about misses, so the
 * controller's time passes with them, and stands still in a lull. */
static double control(struct pid *self, const struct warmcell_observation *seen, double rate)
{
    double claims = (double)(seen->total_claims - self->claims);
    double misses = claims - (double)(seen->total_hits - self->hits);
    self->claims = seen->total_claims;
    self->hits = seen->total_hits;
    if (claims > 0 && lead_time_is_settled(&self->lead_time, self->time)) {
        double allowed = 1 - seen->hit_goal;
        double unit = fmax(misses_per_unit / allowed, rate * usual_span(self));
        double step = claims / unit;
        average_pass(&self->counted, 1, step);
        average_pass(&self->missed, 1, step);
        self->counted.claims += claims;
        self->missed.claims += misses;

        /* From -1 with no miss, through 0 at the goal. It grows slowly, or one bad burst would swamp it. */
        double ratio = self->missed.claims / fmax(self->counted.claims, unit / 2) / allowed;
        double error = ratio < 1 ? ratio - 1 : 2 * log(ratio);
        self->slope += ((error - self->error) - step * self->slope) / (derivative_filter + step);
        self->error = error;

        /* Anti-windup: the integral rests while more of it could not change the pool. */
        bool held_down =
            seen->applied_target >= largest_target(seen) || seen->provisioning >= seen->max_starting;
        bool held_up = seen->applied_target <= seen->min;
        if (error > 0 ? !held_down : !held_up)
            self->integral =
                fmax(lowest_output, fmin(self->integral + self->ki * error * fmin(step, 1), highest_output));
    }
    return fmax(lowest_output,
                fmin(self->kp * self->error + self->integral + self->kd * self->slope, highest_output));
}

static int32_t pid_decide(void *instance, const struct warmcell_observation *seen,
                          struct warmcell_decision *decision, struct warmcell_message *failure)
{
    (void)failure;
    struct pid *self = instance;
    double elapsed = fmax(0, seconds(seen->now) - self->time);
    lead_time_update(&self->lead_time, seen);
    observe(self, seen);
    double lead_time = self->lead_time.value;
    double usual = average_rate(&self->usual, recent_span(self));
    double rate = (average_rate(&self->recent, recent_span(self)) + usual) / 2;
    double output = control(self, seen, usual);

    /* With no output, about what Poisson claims would need. */
    double deviations = 0.8 * sqrt(-2 * log(1 - seen->hit_goal));
    double claims = average_rate(&self->lasting, recent_span(self)) * lead_time;
    double safety_stock =
        exp(output) * deviations * sqrt(claims + rate_error * rate_error * claims * claims + 0.1);
    bool in_use = self->usual.claims >= forgotten_claims;
    decision->target = in_use ? fmin(ceil(rate * lead_time + safety_stock), largest_target(seen)) : 0;
    self->surplus_level = fmax(decision->target, self->surplus_level * exp(-elapsed / usual_span(self)));
    decision->discard_above = ceil(self->surplus_level - 0.5);

    ask_for_calls(&self->lead_time, fmin(self->time - self->last_claim, usual_span(self)),
                  decision->discard_above <= seen->min, seen, decision);
    add_number(decision, "claims_per_second", rate);
    add_number(decision, "lead_time_seconds", lead_time);
    add_number(decision, "safety_stock", in_use ? safety_stock : 0);
    add_number(decision, "error", self->error);
    add_number(decision, "integral", self->integral);
    add_number(decision, "derivative", self->slope);
    return 0;
}

static int32_t pid_open(const struct warmcell_host *host, void **instance, struct warmcell_message *failure)
{
    (void)failure;
    struct pid *self = *instance = xcalloc(1, sizeof *self);
    self->kp = host->option_number(host, "kp");
    self->ki = host->option_number(host, "ki");
    self->kd = host->option_number(host, "kd");
    return 0;
}

static const struct warmcell_option options[] = {
    {.name = "kp",
     .type = WARMCELL_OPTION_NUMBER,
     .default_value = "0.1",
     .maximum = 10,
     .help = "the proportional gain"},
    {.name = "ki",
     .type = WARMCELL_OPTION_NUMBER,
     .default_value = "0.1",
     .maximum = 10,
     .help = "the integral gain"},
    {.name = "kd",
     .type = WARMCELL_OPTION_NUMBER,
     .default_value = "0.01",
     .maximum = 10,
     .help = "the gain of the filtered derivative"},
    {0},
};

static const struct warmcell_estimator calls = {
    .common = {.size = sizeof calls, .open = pid_open, .close = free},
    .decide = pid_decide,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ESTIMATOR),
    .name = "pid",
    .version = WARMCELL_VERSION,
    .summary = "the claim rate fed forward, and safety stock under PID control of the share of misses",
    .calls = &calls.common,
    .options = options,
};
