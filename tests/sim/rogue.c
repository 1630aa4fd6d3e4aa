/* An estimator that breaks one rule of the contract, once it has seen a claim. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <warmcell/estimator.h>

#define DOES(name) (strcmp(fault, name) == 0)

static uint64_t claims_of_all_instances;

static int32_t rogue_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    (void)failure;
    const char *fault = host->option_string(host, "fault");
    *self = (void *)fault;
    claims_of_all_instances = 0;
    return DOES("leak") && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0 ? -errno : 0;
}

static int32_t rogue_decide(void *self, const struct warmcell_observation *seen,
                            struct warmcell_decision *decision, struct warmcell_message *failure)
{
    (void)failure;
    const char *fault = seen->total_claims ? self : "";
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    claims_of_all_instances += seen->claim_count;
    decision->target = DOES("nan") ? NAN : DOES("negative") ? -3 : DOES("billion") ? 1e9 : 3;
    decision->target += DOES("clock") ? fmod((double)clock.tv_nsec, 7) : 0;
    decision->target += DOES("global") ? (double)(claims_of_all_instances % 7) : 0;
    decision->next_call = (DOES("delay") ? 0 : seen->now) + 500000;
    decision->numbers[0] = (struct warmcell_number){"Bad Name", 1};
    decision->number_count = DOES("name");
    if (DOES("scribble"))
        ((struct warmcell_observation *)seen)->ready++;
    if (DOES("print"))
        puts("a word from the plugin");
    if (DOES("crash"))
        raise(SIGTRAP); /* which the sanitizers leave alone */
    while (DOES("hang"))
        pause();
    return DOES("fail") ? -EIO : 0;
}

static const struct warmcell_option options[] = {
    {.name = "fault", .type = WARMCELL_OPTION_STRING, .default_value = ""},
    {0},
};

static const struct warmcell_estimator calls = {.common = {.size = sizeof calls, .open = rogue_open},
                                                .decide = rogue_decide};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ESTIMATOR),
    .name = "<i>rogue</i>",
    .version = "1",
    .calls = &calls.common,
    .options = options,
};
