/* The two-window rule of Knative's autoscaler, applied to a warm pool.
 *
 * Demand is averaged over a long, stable window and a short, panic window. The stable one sets the target,
 * until the panic one asks for twice what the pool has. In a panic the target only rises, and the panic ends
 * once a whole stable window has passed without that happening again. */
#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <warmcell/estimator.h>

#define SECOND 1000000

/* All state is here, and none is static, because two pools can use one plugin. */
struct two_window {
    int64_t stable_seconds;
    int64_t panic_seconds;
    double panic_threshold;
    double utilization;

    bool begun;
    int64_t began;
    int64_t second;   /* the one that is being counted, from `began` */
    double lead_time; /* in seconds */
    bool measured;
    int64_t calm_at; /* when the panic ends */
    double panic_target;
    uint32_t counts[]; /* a ring of claims in each second of the stable window, and in this one */
};

static uint32_t *count_of(struct two_window *self, int64_t second)
{
    return &self->counts[second % (self->stable_seconds + 1)];
}

static void move_to(struct two_window *self, int64_t time)
{
    int64_t second = (time - self->began) / SECOND;
    for (int64_t i = 0; i <= self->stable_seconds && self->second + i < second; i++)
        *count_of(self, second - i) = 0;
    self->second = second;
}

static void observe(struct two_window *self, const struct warmcell_observation *seen)
{
    if (!self->begun)
        self->calm_at = self->began = seen->claim_count ? seen->claim_times[0] : seen->now;
    self->begun = true;
    for (uint32_t i = 0; i < seen->claim_count; i++) {
        move_to(self, seen->claim_times[i]);
        ++*count_of(self, self->second);
    }
    move_to(self, seen->now);

    /* Nobody tells an estimator how long a start takes. It measures that. */
    for (uint32_t i = 0; i < seen->lead_time_count; i++) {
        self->lead_time +=
            ((double)seen->lead_times[i] / SECOND - self->lead_time) * (self->measured ? 0.1 : 1);
        self->measured = true;
    }
}

/* The sandboxes that the claims of the last whole seconds call for. */
static double wanted_by(struct two_window *self, int64_t window)
{
    int64_t seconds = window < self->second ? window : self->second;
    double claims = 0;
    for (int64_t i = 1; i <= seconds; i++)
        claims += *count_of(self, self->second - i);
    return seconds ? ceil(claims / (double)seconds * self->lead_time / self->utilization) : 0;
}

static int32_t decide(void *instance, const struct warmcell_observation *seen,
                      struct warmcell_decision *decision, struct warmcell_message *failure)
{
    (void)failure;
    struct two_window *self = instance;
    observe(self, seen);
    double stable = wanted_by(self, self->stable_seconds);
    double panic = wanted_by(self, self->panic_seconds);
    if (panic >= self->panic_threshold * fmax(1, seen->applied_target))
        self->calm_at = seen->now + self->stable_seconds * SECOND;
    bool panicking = seen->now < self->calm_at;
    self->panic_target = panicking ? fmax(self->panic_target, panic) : 0;

    decision->target = decision->discard_above = fmin(fmax(stable, self->panic_target), 1e6);
    decision->next_call = seen->now + SECOND;
    decision->numbers[0] = (struct warmcell_number){"stable", stable};
    decision->numbers[1] = (struct warmcell_number){"panic", panic};
    decision->numbers[2] = (struct warmcell_number){"panicking", panicking};
    decision->number_count = 3;
    return 0;
}

static int32_t open_instance(const struct warmcell_host *host, void **instance,
                             struct warmcell_message *failure)
{
    int64_t stable_seconds = host->option_integer(host, "stable_window") / SECOND;
    int64_t panic_seconds = host->option_integer(host, "panic_window") / SECOND;
    if (panic_seconds > stable_seconds) {
        snprintf(failure->text, sizeof failure->text, "panic_window must be at most stable_window");
        return -EINVAL;
    }
    struct two_window *self = calloc(1, sizeof *self + (size_t)(stable_seconds + 1) * sizeof *self->counts);
    if (!self)
        return -ENOMEM;
    self->stable_seconds = stable_seconds;
    self->panic_seconds = panic_seconds;
    self->panic_threshold = host->option_number(host, "panic_threshold");
    self->utilization = host->option_number(host, "utilization");
    self->lead_time = 1;
    *instance = self;
    return 0;
}

/* The core checks a config against these, and `warmcell plugins` prints them. */
static const struct warmcell_option options[] = {
    {.name = "stable_window",
     .type = WARMCELL_OPTION_DURATION,
     .default_value = "60s",
     .minimum = 1e6,
     .maximum = 3600e6,
     .help = "the long average, in whole seconds"},
    {.name = "panic_window",
     .type = WARMCELL_OPTION_DURATION,
     .default_value = "6s",
     .minimum = 1e6,
     .maximum = 3600e6,
     .help = "the short average, in whole seconds"},
    {.name = "panic_threshold",
     .type = WARMCELL_OPTION_NUMBER,
     .default_value = "2",
     .minimum = 1,
     .maximum = 100,
     .help = "a panic begins when the short average asks for this many times the target"},
    {.name = "utilization",
     .type = WARMCELL_OPTION_NUMBER,
     .default_value = "0.7",
     .minimum = 0.01,
     .maximum = 1,
     .help = "the share of the stock that one lead time's claims should take"},
    {0},
};

static const struct warmcell_estimator calls = {
    .common = {.size = sizeof calls, .open = open_instance, .close = free},
    .decide = decide,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ESTIMATOR),
    .name = "two-window",
    .version = "1.0",
    .summary = "a stable window and a panic window, as in Knative",
    .calls = &calls.common,
    .options = options,
};
