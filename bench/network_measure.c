/* Takes samples for network.py. Each line of stdin is a request, and gets a line with its time in
 * microseconds:
 *
 *   claim RULE...   claims a sandbox with these rules, then releases it
 *   hold RULE...    the same, but keeps it until stdin ends
 *   allow RULE...   replaces the rules of the first one that is held */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <warmcell.h>

#include "lib/base/clock.h"
#include "lib/base/strv.h"

enum {
    MOST_HELD = 256
};

static warmcell_sandbox *held[MOST_HELD];
static size_t held_count;

/* Returns the time, or -1. */
static int64_t serve(warmcell_manager *manager, const char *const *words, struct warmcell_error *error)
{
    const struct warmcell_claim_options options = {
        .size = sizeof options, .flags = WARMCELL_NO_RENEWAL, .allow = words + 1};
    warmcell_sandbox *sandbox = NULL;
    int64_t started = clock_now();
    if (strcmp(words[0], "allow") == 0 && held_count ? warmcell_allow(held[0], words + 1, error)
                                                     : warmcell_claim(manager, &options, &sandbox, error))
        return -1;
    int64_t elapsed = clock_now() - started;
    if (strcmp(words[0], "hold") == 0 && held_count < MOST_HELD) {
        held[held_count++] = sandbox;
    } else if (sandbox) {
        warmcell_release(sandbox, 0, NULL);
        warmcell_sandbox_close(sandbox);
    }
    return elapsed;
}

int main(int argc, char **argv)
{
    struct warmcell_error error = {.message = "usage: network_measure ADDRESS"};
    warmcell_manager *manager = NULL;
    int64_t elapsed = argc == 2 && !warmcell_manager_open(argv[1], &manager, &error) ? 0 : -1;
    for (char line[4096]; elapsed >= 0 && fgets(line, sizeof line, stdin);) {
        autostrv struct strv words = {0};
        char *rest = NULL;
        for (char *word = strtok_r(line, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest))
            strv_add(&words, word);
        if (words.count && (elapsed = serve(manager, strv_items(&words), &error)) >= 0)
            printf("%" PRId64 "\n", elapsed);
        fflush(stdout);
    }
    if (elapsed < 0)
        fprintf(stderr, "network_measure: %s\n", error.message);
    for (size_t i = 0; i < held_count; i++) {
        warmcell_release(held[i], WARMCELL_UNTIL_GONE, NULL);
        warmcell_sandbox_close(held[i]);
    }
    warmcell_manager_close(manager);
    return elapsed < 0;
}
