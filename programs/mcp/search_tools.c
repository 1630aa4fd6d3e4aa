/* The tools that list, find and grep. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "programs/cli/listing.h"
#include "programs/mcp/tools.h"

enum {
    MOST_RESULTS = 10000
};

#define PATH_PARAMETER \
    { \
        "path", PARAMETER_TEXT, false, "A folder or a file; by default the sandbox's working directory." \
    }

static void write_entry(FILE *lines, const struct warmcell_entry *entry)
{
    fputs(entry->path, lines);
    if (entry->message) {
        fprintf(lines, ": [%s]", entry->message);
    } else if (entry->line) {
        fprintf(lines, ":%" PRIu64 ":", entry->line);
        fwrite(entry->content, 1, entry->length, lines);
        fputs(entry->is_cut ? " [line cut]" : "", lines);
    } else if (entry->type == WARMCELL_FILE) {
        fprintf(lines, " (%" PRIu64 " bytes)", entry->size);
    } else {
        fprintf(lines, "%s%s",
                entry->type == WARMCELL_DIRECTORY ? "/"
                : entry->content                  ? " -> "
                                                  : "",
                entry->content ? entry->content : "");
    }
    fputc('\n', lines);
}

static int search(struct tool_call *call, struct warmcell_search request)
{
    request.size = sizeof request;
    request.path = call_text(call, "path");
    request.limit = MOST_RESULTS;
    autolist warmcell_list *list = NULL;
    call->watch(call, NULL);
    int code =
        (request.pattern ? warmcell_grep : warmcell_list_files)(call->sandbox, &request, &list, &call->error);
    if (code && (code != WARMCELL_ERROR_FILE || !warmcell_list_entry(list, 1)))
        return code;

    autofree char *text = NULL;
    size_t length = 0;
    FILE *lines = open_memstream(&text, &length);
    if (!lines)
        abort();
    const struct warmcell_entry *entry = NULL;
    for (size_t i = 0; (entry = warmcell_list_entry(list, i)); i++)
        write_entry(lines, entry);
    fclose(lines);

    call_write_lines(call, text, length, "results", 1, "narrow the search");
    if (warmcell_list_is_truncated(list))
        fprintf(call->text, "[the search stopped at its limit of %d results]", MOST_RESULTS);
    if (!length)
        fputs("[nothing found]", call->text);
    return 0;
}

static int list_files(struct tool_call *call)
{
    return search(call, (struct warmcell_search){0});
}

const struct tool tool_list_files = {
    .name = "list_files",
    .description = "List what is in one folder of the sandbox, with sizes.",
    .read_only = true,
    .run = list_files,
    .parameters = {PATH_PARAMETER},
};

static int find_files(struct tool_call *call)
{
    return search(call,
                  (struct warmcell_search){.flags = WARMCELL_RECURSIVE, .glob = call_text(call, "pattern")});
}

const struct tool tool_find_files = {
    .name = "find_files",
    .description = "Find files in the sandbox by name, at any depth.",
    .read_only = true,
    .run = find_files,
    .parameters = {{"pattern", PARAMETER_TEXT, true,
                    "A glob for names, such as *.{c,h}, or for paths, such as src/**/*.py."},
                   PATH_PARAMETER},
};

static int grep(struct tool_call *call)
{
    return search(call,
                  (struct warmcell_search){.flags = call_flag(call, "ignore_case") ? WARMCELL_IGNORE_CASE : 0,
                                           .pattern = call_text(call, "pattern"),
                                           .glob = call_text(call, "glob")});
}

const struct tool tool_grep = {
    .name = "grep",
    .description = "Search the text files of the sandbox, at any depth. Each result is path:line:text.",
    .read_only = true,
    .run = grep,
    .parameters = {{"pattern", PARAMETER_TEXT, true,
                    "A Perl-compatible regular expression, for one line at a time."},
                   PATH_PARAMETER,
                   {"glob", PARAMETER_TEXT, false, "Only the files that match, such as *.py."},
                   {"ignore_case", PARAMETER_FLAG, false, "Ignore letter case."}},
};
