#include "programs/cli/listing.h"

static int ls_main(const struct command *self, char **argv)
{
    struct listing listing = LISTING_INIT;
    const struct flag flags[] = {FLAG_LONG(&listing), LISTING_FLAGS(&listing), {0}};
    struct words words = command_parse(self, argv, flags);
    listing.search.path = words.word[1];
    listing.names_only = true;
    return listing_run(self, words.word[0], &listing);
}

const struct command command_ls = {
    .name = "ls",
    .summary = "List a folder of a claimed sandbox",
    .usage = "ID [PATH] [OPTIONS]",
    .details = "PATH is by default the workdir. The limit is by default 100000 entries.",
    .example = "warmcell ls \"$id\" src -l",
    .least_words = 1,
    .most_words = 2,
    .main = ls_main,
};
