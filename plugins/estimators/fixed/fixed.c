/* A warm pool of one size. */
#include <warmcell/estimator.h>

static int32_t fixed_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    (void)failure;
    *self = (void *)host;
    return 0;
}

static int32_t fixed_decide(void *self, const struct warmcell_observation *observation,
                            struct warmcell_decision *decision, struct warmcell_message *failure)
{
    (void)observation, (void)failure;
    const struct warmcell_host *host = self;
    decision->target = decision->discard_above = (double)host->option_integer(host, "size");
    return 0;
}

static const struct warmcell_option options[] = {
    {.name = "size",
     .type = WARMCELL_OPTION_INTEGER,
     .default_value = "0",
     .maximum = 1e6,
     .help = "sandboxes to keep warm, within the pool's min and max; so by default, min"},
    {0},
};

static const struct warmcell_estimator calls = {
    .common = {.size = sizeof calls, .open = fixed_open},
    .decide = fixed_decide,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ESTIMATOR),
    .name = "fixed",
    .version = WARMCELL_VERSION,
    .summary = "a warm pool of one size",
    .calls = &calls.common,
    .options = options,
};
