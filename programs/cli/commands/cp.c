#include <string.h>
#include <sys/stat.h>

#include "lib/base/log.h"
#include "lib/base/random.h"
#include "lib/base/units.h"
#include "programs/cli/command.h"
#include "programs/cli/copy.h"
#include "programs/cli/handles.h"

/* What comes before the colon of ID:PATH, or NULL for a local path. */
static char *id_in(const char *word)
{
    size_t length = strcspn(word, ":/");
    return word[length] == ':' ? xstrndup(word, length) : NULL;
}

static int cp_main(const struct command *self, char **argv)
{
    autostrv struct strv exclude = {0};
    const char *unused = NULL;
    const char *limit = NULL;
    bool recursive = false;
    const struct flag flags[] = {
        {"--exclude", "GLOB", "leave out what matches, as in `find`, of a tree that goes in",
         .list = &exclude},
        {"--max-bytes", "SIZE", "refuse to copy more than this out; by default the sandbox's disk",
         .text = &limit},
        {"-r", NULL, "ignored: a tree is always copied whole", .toggle = &recursive},
        FLAG_NO_MANAGER(&unused),
        {0},
    };
    struct words words = command_parse(self, argv, flags);
    const char *source = words.word[0];
    const char *destination = words.word[1];
    autofree char *from = id_in(source);
    autofree char *to = id_in(destination);
    /* A local name may have a colon too. */
    bool goes_in = from && to ? is_sandbox_id(to) : to != NULL;
    if (from && to ? is_sandbox_id(from) == is_sandbox_id(to) : !from && !to)
        command_misused(self, "give SRC ID:DST, or ID:SRC DST");
    if (!goes_in && (exclude.count || !destination[0]))
        command_misused(self, exclude.count ? "--exclude is only for a copy into a sandbox" : "DST is empty");
    struct error err;
    int64_t max_bytes = 0;
    if (limit && goes_in)
        command_misused(self, "--max-bytes is only for a copy out of a sandbox");
    if (limit && (parse_size(limit, &max_bytes, &err) < 0 || max_bytes <= 0))
        command_misused(self, "--max-bytes takes a size above 0, such as 500M or 20G");
    if (!goes_in && copy_undo_on_signals(&err) < 0)
        return command_failed(self, err.text);
    if (goes_in && stat(source, &(struct stat){0}) < 0) {
        log_error("cannot copy %s: %m", source);
        return EXIT_USAGE;
    }

    autosandbox warmcell_sandbox *sandbox = NULL;
    struct warmcell_error error;
    if (handle_open(goes_in ? to : from, 0, &sandbox, &error) ||
        (goes_in ? copy_in(sandbox, source, strchr(destination, ':') + 1, strv_items(&exclude), &error)
                 : copy_out(sandbox, strchr(source, ':') + 1, destination, (uint64_t)max_bytes, &error)))
        return command_failed(self, error.message);
    return 0;
}

const struct command command_cp = {
    .name = "cp",
    .summary = "Copy a file or a tree into a claimed sandbox, or out of it",
    .usage = "(SRC ID:DST | ID:SRC DST) [OPTIONS]",
    .details =
        "As with `cp -r`, SRC goes into DST when that is a folder. Modes, times, holes and links are kept. "
        "A relative path in the sandbox starts at its workdir, and ~/ at the user's home.",
    .example = "warmcell cp src \"$id:/workspace\" --exclude .git",
    .least_words = 2,
    .most_words = 2,
    .main = cp_main,
};
