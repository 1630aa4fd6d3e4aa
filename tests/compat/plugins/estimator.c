/* An estimator of ABI 1.0: `spare` sandboxes, and one more for each lease. */
#include <warmcell/estimator.h>

static int32_t open_estimator(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    (void)failure;
    *self = (void *)host;
    return 0;
}

static int32_t decide(void *self, const struct warmcell_observation *observation,
                      struct warmcell_decision *decision, struct warmcell_message *failure)
{
    (void)failure;
    const struct warmcell_host *host = self;
    decision->target = (double)(host->option_integer(host, "spare") + observation->leased);
    decision->next_call = observation->now + 50000;
    decision->numbers[decision->number_count++] =
        (struct warmcell_number){"claims", (double)observation->total_claims};
    return 0;
}

static const struct warmcell_estimator calls = {.common = {.size = sizeof calls, .open = open_estimator},
                                                .decide = decide};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ESTIMATOR),
    .name = "old-estimator",
    .version = "1",
    .calls = &calls.common,
    .options = (const struct warmcell_option[]){{.name = "spare", .type = WARMCELL_OPTION_INTEGER}, {0}},
};
