/* The calls that look at files: stat, list and grep. */
#include <sys/param.h>

#include "sdk/c/files/outcome.h"

int warmcell_stat(warmcell_sandbox *sandbox, const char *path, uint32_t flags, warmcell_list **entry,
                  struct warmcell_error *error)
{
    struct outcome outcome = {.sandbox = sandbox};
    PROTO(StatRequest) request = PROTO_INIT(STAT_REQUEST);
    request.path = rpc_bytes(path);
    request.follow = !!(flags & WARMCELL_FOLLOW);
    automessage PROTO(StatResponse) *response =
        outcome_admits_path(&outcome, path)
            ? rpc_unary(sandbox->client, &RPC_STAT, &request, NEVER, &outcome.status)
            : NULL;
    if (response && !response->info)
        outcome_note(&outcome, request.path, NULL);
    else if (response && response->info->error)
        outcome_add_failure(&outcome, request.path, response->info->error->code,
                            response->info->error->message);
    else if (response)
        outcome_add_info(&outcome, response->info);
    return outcome_finish(&outcome, entry, error);
}

static void read_pages(struct outcome *outcome, const struct rpc_method *method, const void *request,
                       void (*add_page)(struct outcome *outcome, const void *page))
{
    struct rpc_stream *stream = rpc_stream_open(outcome->sandbox->client, method, NEVER);
    rpc_stream_send(stream, request, true);
    for (void *page = NULL;
         outcome_admits(outcome, outcome->list.count) && (page = rpc_stream_receive(stream));
         rpc_message_free(page))
        add_page(outcome, page);
    outcome_end_stream(outcome, stream);
}

static bool take_search(struct outcome *outcome, struct warmcell_search *ours,
                        const struct warmcell_search *theirs, uint32_t known_flags)
{
    return outcome_take_options(outcome, ours, sizeof *ours, theirs, known_flags) &&
           outcome_admits_path(outcome, ours->path) && outcome_admits_path(outcome, ours->glob);
}

static void add_entries(struct outcome *outcome, const void *message)
{
    const PROTO(ListFilesResponse) *page = message;
    for (size_t i = 0; i < page->n_entries; i++)
        outcome_add_info(outcome, page->entries[i]);
    outcome->list.truncated = page->truncated;
}

int warmcell_list_files(warmcell_sandbox *sandbox, const struct warmcell_search *theirs,
                        warmcell_list **entries, struct warmcell_error *error)
{
    struct outcome outcome = {.sandbox = sandbox};
    struct warmcell_search search = {0};
    if (take_search(&outcome, &search, theirs, WARMCELL_RECURSIVE)) {
        PROTO(ListFilesRequest) request = PROTO_INIT(LIST_FILES_REQUEST);
        request.path = rpc_bytes(search.path ? search.path : ".");
        request.glob = rpc_bytes(search.glob);
        request.recursive = !!(search.flags & WARMCELL_RECURSIVE);
        request.limit = (uint32_t)MIN(search.limit, UINT32_MAX);
        read_pages(&outcome, &RPC_LIST_FILES, &request, add_entries);
    }
    return outcome_finish(&outcome, entries, error);
}

static void add_matches(struct outcome *outcome, const void *message)
{
    const PROTO(GrepResponse) *page = message;
    for (size_t i = 0; i < page->n_matches; i++) {
        const PROTO(Match) *match = page->matches[i];
        struct warmcell_entry *entry = outcome_add(outcome, match->path);
        entry->line = match->line;
        entry->is_cut = !!match->text_is_cut;
        entry_append(entry, match->text);
        if (match->error)
            entry_fail(entry, match->error->code, match->error->message);
    }
    outcome->list.truncated = page->truncated;
}

int warmcell_grep(warmcell_sandbox *sandbox, const struct warmcell_search *theirs, warmcell_list **matches,
                  struct warmcell_error *error)
{
    struct outcome outcome = {.sandbox = sandbox};
    struct warmcell_search search = {0};
    if (take_search(&outcome, &search, theirs,
                    WARMCELL_RECURSIVE | WARMCELL_IGNORE_CASE | WARMCELL_LITERAL)) {
        PROTO(GrepRequest) request = PROTO_INIT(GREP_REQUEST);
        request.path = rpc_bytes(search.path ? search.path : ".");
        request.glob = rpc_bytes(search.glob);
        request.pattern = rpc_bytes(search.pattern);
        request.ignore_case = !!(search.flags & WARMCELL_IGNORE_CASE);
        request.literal = !!(search.flags & WARMCELL_LITERAL);
        request.limit = (uint32_t)MIN(search.limit, UINT32_MAX);
        read_pages(&outcome, &RPC_GREP, &request, add_matches);
    }
    return outcome_finish(&outcome, matches, error);
}
