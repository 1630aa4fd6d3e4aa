/* Stat and ListFiles. */
#include <string.h>

#include "lib/base/path.h"
#include "programs/guest/files/search.h"
#include "programs/guest/files/service.h"

enum {
    DEFAULT_LIMIT = 100000,
    HIGHEST_LIMIT = 1000000,
};

static void look(struct task *task)
{
    struct query *query = (struct query *)task;
    const PROTO(StatRequest) *request = task->request;
    PROTO(StatResponse) *response = QUERY_NEW(query, StatResponse, stat_response);
    response->revision = FILE_REVISION;
    autolocation struct location location = LOCATION_INIT;
    struct error err;
    if (resolve_bytes(query->roots, request->path, request->follow ? RESOLVE_FOLLOW : 0, &location, &err) <
        0) {
        response->info = query_describe_error(query, "", &err);
    } else {
        autofree char *path = strcmp(location.name, ".") == 0 ? xstrdup(location.folder)
                                                              : path_join(location.folder, location.name);
        response->info = query_describe(query, location.dir, location.name, path);
    }
    query_respond(query, response);
}

void serve_stat(struct rpc_call *call, const void *request, void *context)
{
    query_start(call, request, context, 1, look);
}

static void add_info(struct search *search, PROTO(FileInfo) * info)
{
    search_add(search, info,
               info->path.len + info->target.len + (info->error ? strlen(info->error->message) : 0));
}

static void add_entry(struct search *search, const struct walk_entry *entry, const char *path)
{
    PROTO(FileInfo) *info = query_describe(search->query, entry->dir, entry->name, path);
    if (!info->error || info->error->code != ENOENT) /* else it has gone meanwhile */
        add_info(search, info);
}

static void add_error(struct search *search, const char *path, const struct error *err)
{
    add_info(search, query_describe_error(search->query, path, err));
}

static const void *make_page(struct search *search, void *results, size_t count)
{
    PROTO(ListFilesResponse) *response = QUERY_NEW(search->query, ListFilesResponse, list_files_response);
    response->entries = results;
    response->n_entries = count;
    response->truncated = search->truncated;
    return response;
}

static void list(struct task *task)
{
    const PROTO(ListFilesRequest) *request = task->request;
    struct search search = {.query = (struct query *)task,
                            .recursive = request->recursive,
                            .limit = request->limit ? request->limit : DEFAULT_LIMIT,
                            .visit = add_entry,
                            .fail = add_error,
                            .page = make_page};
    search_run(&search, request->path, request->glob);
}

void serve_list_files(struct rpc_call *call, const void *request, void *context)
{
    if (((const PROTO(ListFilesRequest) *)request)->limit > HIGHEST_LIMIT)
        rpc_call_fail(call, RPC_RESOURCE_EXHAUSTED, "a listing is limited to 1,000,000 entries");
    else
        query_start(call, request, context, 1, list);
}
