/* An estimator that does as its options say. Macros make it one of another ABI, or a broken one. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <warmcell/estimator.h>

#ifndef VERSION
#define VERSION "1"
#endif
#ifndef MAJOR
#define MAJOR WARMCELL_ABI_MAJOR
#endif

static int32_t puppet_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    (void)failure;
    *self = (void *)host;
    return 0;
}

static void show_options(const struct warmcell_host *host, struct warmcell_decision *decision)
{
    size_t tags = 0;
    while (host->option_strings(host, "tags")[tags])
        tags++;
    decision->numbers[0] = (struct warmcell_number){"kp", host->option_number(host, "kp")};
    decision->numbers[1] = (struct warmcell_number){"big", (double)host->option_integer(host, "big")};
    decision->numbers[2] = (struct warmcell_number){"tags", (double)tags};
    decision->number_count = 3;
}

__attribute__((unused)) static int32_t puppet_decide(void *self,
                                                     const struct warmcell_observation *observation,
                                                     struct warmcell_decision *decision,
                                                     struct warmcell_message *failure)
{
    const struct warmcell_host *host = self;
    const char *mode = observation->total_claims ? host->option_string(host, "after_a_claim") : "work";
    while (strcmp(mode, "hang") == 0)
        pause();
    if (strcmp(mode, "fail") == 0) {
        snprintf(failure->text, sizeof failure->text, "the puppet's string broke");
        return -EIO;
    }
    decision->target = (double)host->option_integer(host, "target");
    if (strcmp(mode, "work") != 0)
        decision->target = strcmp(mode, "nan") == 0 ? NAN : 1e9;
    decision->next_call = observation->now + 10000;
    show_options(host, decision);
    return 0;
}

static const char *const modes[] = {"work", "hang", "fail", "nan", "billion", NULL};

/* A later minor version has more at the end of each struct. */
static const struct {
    struct warmcell_option known;
#ifdef LATER_MINOR
    uint64_t added;
#endif
} options[] = {
    {{.name = "target", .type = WARMCELL_OPTION_INTEGER, .default_value = "1", .maximum = 100}},
    {{.name = "kp", .type = WARMCELL_OPTION_NUMBER, .default_value = "0.5"}},
    {{.name = "big", .type = WARMCELL_OPTION_INTEGER}},
    {{.name = "tags", .type = WARMCELL_OPTION_STRINGS}},
    {{.name = "after_a_claim", .type = WARMCELL_OPTION_STRING, .default_value = "work", .choices = modes}},
    {{0}},
};

static const struct {
    struct warmcell_estimator known;
#ifdef LATER_MINOR
    char added[512];
#endif
} calls = {{
    .common = {.size = sizeof calls, .open = puppet_open},
#ifndef NO_DECIDE
    .decide = puppet_decide,
#endif
}};

const struct warmcell_plugin warmcell_plugin_entry = {
    .size = sizeof warmcell_plugin_entry,
    .abi_major = MAJOR,
#ifdef LATER_MINOR
    .abi_minor = 9,
#endif
    .kind = WARMCELL_KIND_ESTIMATOR,
    .option_size = sizeof options[0],
    .name = "puppet",
    .version = VERSION,
    .calls = &calls.known.common,
    .options = &options[0].known,
};
