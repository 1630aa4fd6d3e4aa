/* An estimator that follows a script, and shows what it saw. */
#include <stdlib.h>
#include <warmcell/estimator.h>

static int32_t scripted_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    (void)failure;
    *self = (void *)host;
    return 0;
}

static int32_t scripted_decide(void *self, const struct warmcell_observation *seen,
                               struct warmcell_decision *decision, struct warmcell_message *failure)
{
    (void)failure;
    const struct warmcell_host *host = self;
    for (const char *const *step = host->option_strings(host, "step"); *step; step++) {
        char *rest = NULL;
        int64_t time = (int64_t)(strtod(*step, &rest) * 1e6);
        if (time > seen->now) {
            decision->next_call = time;
            break;
        }
        decision->target = strtod(rest + 1, &rest);
        decision->discard_above = strtod(rest + 1, NULL);
    }
    uint32_t random = 0;
    host->random(host, &random, sizeof random);
    const struct warmcell_number numbers[] = {
        {"ready", seen->ready},
        {"claims", seen->claim_count},
        {"lead_times", seen->lead_time_count},
        {"utc", seen->utc_at_zero == WARMCELL_UNKNOWN_TIME ? -1 : (double)seen->utc_at_zero / 1e6},
        {"clock", (double)host->now(host) / 1e6},
        {"random", random},
    };
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        decision->numbers[decision->number_count++] = numbers[i];
    return 0;
}

static const struct warmcell_option options[] = {
    {.name = "step",
     .type = WARMCELL_OPTION_STRINGS,
     .help = "SECONDS:TARGET:DISCARD_ABOVE, in order of time"},
    {0},
};

static const struct warmcell_estimator calls = {.common = {.size = sizeof calls, .open = scripted_open},
                                                .decide = scripted_decide};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ESTIMATOR),
    .name = "scripted",
    .version = "1",
    .calls = &calls.common,
    .options = options,
};
