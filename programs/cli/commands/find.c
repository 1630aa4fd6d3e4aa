#include "programs/cli/listing.h"

static int find_main(const struct command *self, char **argv)
{
    struct listing listing = LISTING_INIT;
    const struct flag flags[] = {FLAG_LONG(&listing), LISTING_FLAGS(&listing), {0}};
    struct words words = command_parse(self, argv, flags);
    listing.search.flags = WARMCELL_RECURSIVE;
    listing.search.glob = words.word[1];
    listing.search.path = words.word[2];
    return listing_run(self, words.word[0], &listing);
}

const struct command command_find = {
    .name = "find",
    .summary = "Find files by name in a claimed sandbox",
    .usage = "ID GLOB [PATH] [OPTIONS]",
    .details =
        "A glob with no slash is for names at any depth, and any other for the path below PATH. It knows *, "
        "?, [a-z],\n{a,b} and **. PATH is by default the workdir. The limit is by default 100000 entries.",
    .example = "warmcell find \"$id\" 'tests/**/*.py'",
    .least_words = 2,
    .most_words = 3,
    .main = find_main,
};
