#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "cli/command.h"
#include "cli/copy.h"
#include "cli/handles.h"

static int cp_main(const struct command *self, char **argv)
{
    const char *unused = NULL;
    const struct flag flags[] = {FLAG_NO_MANAGER(&unused), {0}};
    struct words words = command_parse(self, argv, flags);
    const char *destination = words.word[1];
    size_t id_length = strcspn(destination, ":/");
    if (destination[id_length] != ':')
        command_misused(self, "the destination must be ID:DST; this version copies only into a sandbox");

    struct stat source;
    if (stat(words.word[0], &source) < 0) {
        log_error("cannot copy %s: %m", words.word[0]);
        return EXIT_USAGE;
    }

    autofree char *id = xstrndup(destination, id_length);
    autosandbox warmcell_sandbox *sandbox = NULL;
    struct warmcell_error error;
    if (handle_open(id, &sandbox, &error) ||
        copy_in(sandbox, words.word[0], destination + id_length + 1, &error))
        return command_failed(self, error.message);
    return 0;
}

const struct command command_cp = {
    .name = "cp",
    .summary = "Copy a file or a tree into a claimed sandbox",
    .usage = "SRC ID:DST",
    .details =
        "As with `cp -r`, SRC goes into DST when that is a folder. A relative DST starts at the workdir.",
    .example = "warmcell cp src \"$id:/workspace\"",
    .least_words = 2,
    .most_words = 2,
    .main = cp_main,
};
