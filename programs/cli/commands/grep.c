#include "programs/cli/listing.h"

static int grep_main(const struct command *self, char **argv)
{
    struct listing listing = LISTING_INIT;
    bool ignore_case = false;
    bool literal = false;
    const struct flag flags[] = {
        {"-i", NULL, "ignore letter case", .toggle = &ignore_case},
        {"-F", NULL, "take REGEX as plain text", .toggle = &literal},
        {"--glob", "GLOB", "only the files that match, as in `find`", .text = &listing.search.glob},
        LISTING_FLAGS(&listing),
        {0},
    };
    struct words words = command_parse(self, argv, flags);
    listing.search.flags = (ignore_case ? WARMCELL_IGNORE_CASE : 0) | (literal ? WARMCELL_LITERAL : 0);
    listing.search.pattern = words.word[1];
    listing.search.path = words.word[2];
    return listing_run(self, words.word[0], &listing);
}

const struct command command_grep = {
    .name = "grep",
    .summary = "Search the files of a claimed sandbox",
    .usage = "ID REGEX [PATH] [OPTIONS]",
    .details = "It prints PATH:LINE:TEXT, and passes over binary files. REGEX is PCRE2. PATH is by default "
               "the workdir. The\nlimit is by default 10000 matches. Finding none is no failure.",
    .example = "warmcell grep \"$id\" 'def \\w+_test' src --glob '*.py'",
    .least_words = 2,
    .most_words = 3,
    .main = grep_main,
};
