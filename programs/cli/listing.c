#include "programs/cli/listing.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "programs/cli/handles.h"
#include "programs/cli/output.h"

void list_free_at(warmcell_list **list)
{
    warmcell_list_free(*list);
}

size_t listing_log_failures(const warmcell_list *list)
{
    size_t count = 0;
    const struct warmcell_entry *entry = NULL;
    for (size_t i = 0; (entry = warmcell_list_entry(list, i)); i++) {
        count += !!entry->message;
        if (entry->message)
            log_error("%s: %s", entry->path, entry->message);
    }
    return count;
}

static const char *type_name(uint32_t type)
{
    static const char *const names[] = {"other", "file", "directory", "symlink"};
    return names[type < ARRAY_SIZE(names) ? type : 0];
}

/* The bytes as they are, but a sandbox must not be able to drive a terminal. */
static void print_bytes(const char *data, size_t length)
{
    static int is_terminal = -1;
    if (is_terminal < 0)
        is_terminal = isatty(STDOUT_FILENO);
    autofree char *shown = is_terminal ? xstrndup(data, length) : NULL;
    if (shown)
        text_make_printable(shown);
    fwrite(shown ? shown : data, 1, shown ? strlen(shown) : length, stdout);
}

static void print_entry(const struct listing *listing, const struct warmcell_entry *entry)
{
    if (listing->is_long)
        printf("%-9s %04o %12" PRIu64 " %s ", type_name(entry->type), entry->mode, entry->size,
               clock_format_utc(entry->mtime).text);
    const char *slash = listing->names_only ? strrchr(entry->path, '/') : NULL;
    const char *name = slash ? slash + 1 : entry->path;
    print_bytes(name, strlen(name));
    if (listing->search.pattern)
        printf(":%" PRIu64 ":", entry->line);
    else if (listing->is_long && entry->content)
        fputs(" -> ", stdout);
    if (entry->content && (listing->search.pattern || listing->is_long))
        print_bytes(entry->content, entry->length);
    putchar('\n');
}

static json_t *entry_json(const struct listing *listing, const struct warmcell_entry *entry)
{
    json_t *path = json_bytes(entry->path, strlen(entry->path));
    if (entry->message)
        return json_pack("{so si so}", "path", path, "errno", entry->os_error, "message",
                         json_text(entry->message));
    json_t *content = entry->content ? json_bytes(entry->content, entry->length) : json_null();
    if (listing->search.pattern)
        return json_pack("{so sI so sb}", "path", path, "line", (json_int_t)entry->line, "text", content,
                         "text_is_cut", entry->is_cut);
    return json_pack("{so ss sI si so so}", "path", path, "type", type_name(entry->type), "size",
                     (json_int_t)entry->size, "mode", (int)entry->mode, "mtime",
                     json_string(clock_format_utc(entry->mtime).text), "target", content);
}

static void print_list(const struct listing *listing, const warmcell_list *list)
{
    json_auto_t *results = json_array();
    json_auto_t *errors = json_array();
    const struct warmcell_entry *entry = NULL;
    for (size_t i = 0; (entry = warmcell_list_entry(list, i)); i++) {
        if (listing->json)
            json_array_append_new(entry->message ? errors : results, entry_json(listing, entry));
        else if (!entry->message)
            print_entry(listing, entry);
    }
    if (listing->json)
        print_json(json_pack("{sO sb sO}", listing->search.pattern ? "matches" : "entries", results,
                             "truncated", warmcell_list_is_truncated(list), "errors", errors));
}

int listing_run(const struct command *self, const char *id, struct listing *listing)
{
    char *end = NULL;
    listing->search.limit = listing->limit ? strtoull(listing->limit, &end, 10) : 0;
    if (end && (*end || !listing->search.limit || listing->limit[0] == '-'))
        command_misused(self, "--limit takes a number from 1");

    struct warmcell_error error;
    autosandbox warmcell_sandbox *sandbox = NULL;
    autolist warmcell_list *list = NULL;
    int code = handle_open(id, WARMCELL_NO_RENEWAL, &sandbox, &error);
    if (code)
        return command_failed(self, error.message);
    code = (listing->search.pattern ? warmcell_grep : warmcell_list_files)(sandbox, &listing->search, &list,
                                                                           &error);
    if (code && code != WARMCELL_ERROR_FILE) {
        command_failed(self, error.message);
        return code == WARMCELL_ERROR_INVALID ? EXIT_USAGE : EXIT_FAILURE;
    }

    print_list(listing, list);
    fflush(stdout);
    if (warmcell_list_is_truncated(list))
        log_warning("the results are truncated at the limit; narrow the search, or raise --limit");
    return listing_log_failures(list) ? EXIT_FAILURE : 0;
}
