/* GetReadFilesPlan. */
#include <string.h>

#include "lib/base/packer.h"
#include "lib/base/walk.h"
#include "programs/guest/files/service.h"
#include "programs/guest/files/task.h"

enum {
    MOST_ENTRIES = 1000000,
    INFO_FRAMING = 320, /* with an error's message */
};

struct plan {
    struct query *query;
    struct packer batches;
    struct packer others;
    size_t prefix; /* the bytes that a client puts in front of each path */
    size_t count;
};

static void add_step(struct query *query, PROTO(GetReadFilesPlanResponse__Step) step, void *const *files,
                     size_t count)
{
    PROTO(GetReadFilesPlanResponse) *response =
        QUERY_NEW(query, GetReadFilesPlanResponse, get_read_files_plan_response);
    response->step = step;
    response->n_files = count;
    response->files = (void *)query_bytes(query, files, count * sizeof *files).data;
    query_respond(query, response);
}

static void add_batch(void *query, struct batch batch)
{
    add_step(query, WARMCELL__V1__GET_READ_FILES_PLAN_RESPONSE__STEP__STEP_BATCH, batch.items, batch.count);
    free(batch.items);
}

static void add_others(void *query, struct batch batch)
{
    add_step(query, WARMCELL__V1__GET_READ_FILES_PLAN_RESPONSE__STEP__STEP_NONE, batch.items, batch.count);
    free(batch.items);
}

static void add(struct plan *plan, PROTO(FileInfo) * info, bool in_tree)
{
    bool is_file = info->type == WARMCELL__V1__FILE_TYPE__FILE_TYPE_FILE;
    if (!info->error && !is_file && (!in_tree || info->type == WARMCELL__V1__FILE_TYPE__FILE_TYPE_OTHER)) {
        struct error err;
        refuse_irregular(info->type == WARMCELL__V1__FILE_TYPE__FILE_TYPE_DIRECTORY ? S_IFDIR : 0, &err);
        info->error = query_error(plan->query, &err);
    }
    uint64_t bytes = info->size + plan->prefix + info->path.len + BATCH_FRAMING;
    if (!is_file)
        packer_add(&plan->others, info, info->path.len + info->target.len + INFO_FRAMING);
    else if (bytes <= BATCH_BYTES)
        packer_add(&plan->batches, info, bytes);
    else
        add_step(plan->query, WARMCELL__V1__GET_READ_FILES_PLAN_RESPONSE__STEP__STEP_STREAM, (void *[]){info},
                 1);
}

static enum walk_next visit(void *context, const struct walk_entry *entry)
{
    struct plan *plan = context;
    struct query *query = plan->query;
    struct error err;
    if (++plan->count > MOST_ENTRIES)
        error_fill(&query->refusal, E2BIG, "one call is limited to 1,000,000 paths");
    /* No request could name it. */
    int code = plan->prefix + strlen(entry->path) >= PATH_MAX ? ENAMETOOLONG : entry->error;
    if (code)
        error_plain(&err, code);
    add(plan,
        code ? query_describe_error(query, entry->path, &err)
             : query_describe(query, entry->dir, entry->name, entry->path),
        true);
    return query->cancelled || query->refusal.code ? WALK_STOP : code ? WALK_PAST : WALK_ON;
}

static PROTO(FileInfo) *
    describe(struct query *query, ProtobufCBinaryData path, int flags, struct location *location)
{
    struct error err;
    return resolve_bytes(query->roots, path, flags, location, &err) < 0
               ? query_describe_error(query, "", &err)
               : query_describe(query, location->dir, location->name, "");
}

static void add_tree(struct plan *plan, ProtobufCBinaryData tree, struct location *location)
{
    struct query *query = plan->query;
    struct error err;
    PROTO(FileInfo) *top = describe(query, tree, RESOLVE_FOLLOW, location);
    plan->prefix = tree.len + 1;
    if (top->type == WARMCELL__V1__FILE_TYPE__FILE_TYPE_DIRECTORY &&
        walk_tree(location->dir, location->name, visit, plan) < 0) {
        error_plain(&err, errno);
        top->error = query_error(query, &err);
    }
    add(plan, top, true);
}

static void make_plan(struct task *task)
{
    struct query *query = (struct query *)task;
    const PROTO(GetReadFilesPlanRequest) *request = task->request;
    struct plan plan = {.query = query, .batches = {add_batch, query}, .others = {add_others, query}};
    autolocation struct location location = LOCATION_INIT;
    if (request->tree.len)
        add_tree(&plan, request->tree, &location);
    for (size_t i = 0; i < request->n_paths && !query->refusal.code; i++) {
        /* Few paths end in a symlink, so the first try does not look for one. */
        PROTO(FileInfo) *info = describe(query, request->paths[i], 0, &location);
        if (info->type == WARMCELL__V1__FILE_TYPE__FILE_TYPE_SYMLINK)
            info = describe(query, request->paths[i], RESOLVE_FOLLOW, &location);
        info->path = request->paths[i];
        if (info->path.len + INFO_FRAMING > BATCH_BYTES)
            error_fill(&query->refusal, E2BIG, "a path is limited to %d bytes", PATH_MAX);
        else
            add(&plan, info, false);
    }
    packer_flush(&plan.others);
    packer_flush(&plan.batches);
    if (!query->count)
        add_others(query, (struct batch){0});
}

void serve_get_read_files_plan(struct rpc_call *call, const void *message, void *context)
{
    const PROTO(GetReadFilesPlanRequest) *request = message;
    if (request->tree.len && request->n_paths)
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "a plan is for paths or for a tree, not both");
    else
        query_start(call, request, context, request->n_paths, make_plan);
}
