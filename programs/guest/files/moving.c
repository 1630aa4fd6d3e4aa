/* Remove and Rename. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "programs/guest/files/service.h"
#include "programs/guest/files/subtree.h"
#include "programs/guest/files/task.h"
#include "programs/guest/files/write.h"

/* The entry itself, which a final slash does not change: "link/" must not mean what the link leads to. */
static int locate(const struct query *query, ProtobufCBinaryData path, int flags, struct location *location,
                  struct error *err)
{
    while (path.len > 1 && path.data[path.len - 1] == '/')
        path.len--;
    if (resolve_bytes(query->roots, path, flags, location, err) < 0)
        return error_result(err);
    autofree char *whole = xformat("%s/%s", location->folder, location->name);
    if (strcmp(location->name, ".") == 0 || strv_contains(query->roots->paths, whole))
        return error_set(err, EBUSY, "it is a file root, or ends with \".\" or \"..\"");
    return 0;
}

static void remove_paths(struct task *task)
{
    struct query *query = (struct query *)task;
    const PROTO(RemoveRequest) *request = task->request;
    PROTO(RemoveResponse) *response = QUERY_NEW(query, RemoveResponse, remove_response);
    response->n_results = request->n_paths;
    response->results = query_allocate(query, request->n_paths * sizeof(void *));

    autolocation struct location location = LOCATION_INIT;
    for (size_t i = 0; i < request->n_paths; i++) {
        struct error err;
        int result = locate(query, request->paths[i], 0, &location, &err);
        int code = result < 0 ? 0 : subtree_delete(location.dir, location.name);
        response->results[i] = QUERY_NEW(query, PathResult, path_result);
        if (result < 0 || (code && error_plain(&err, code) < 0))
            response->results[i]->error = query_error(query, &err);
    }
    query_respond(query, response);
}

void serve_remove(struct rpc_call *call, const void *request, void *context)
{
    query_start(call, request, context, ((const PROTO(RemoveRequest) *)request)->n_paths, remove_paths);
}

/* The old one goes only once the new one is whole and in place. */
static int move_across(const struct location *old, const struct location *new)
{
    char name[TEMPORARY_NAME_SIZE];
    temporary_name(name);
    int code = subtree_copy(old->dir, old->name, new->dir, name);
    if (!code && renameat(new->dir, name, new->dir, new->name) < 0)
        code = errno;
    if (code)
        subtree_delete(new->dir, name);
    return code ? code : subtree_delete(old->dir, old->name);
}

static int move(const struct query *query, const PROTO(RenameRequest) * request, struct error *err)
{
    autolocation struct location old = LOCATION_INIT;
    autolocation struct location new = LOCATION_INIT;
    if (locate(query, request->old_path, 0, &old, err) < 0)
        return error_result(err);
    if (fstatat(old.dir, old.name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) < 0)
        return error_plain(err, errno);
    if (locate(query, request->new_path, RESOLVE_MAKE_PARENTS, &new, err) < 0)
        return error_result(err);
    if (renameat(old.dir, old.name, new.dir, new.name) == 0)
        return 0;
    int code = errno == EXDEV ? move_across(&old, &new) : errno;
    return code ? error_plain(err, code) : 0;
}

static void rename_path(struct task *task)
{
    struct query *query = (struct query *)task;
    PROTO(RenameResponse) *response = QUERY_NEW(query, RenameResponse, rename_response);
    response->result = QUERY_NEW(query, PathResult, path_result);
    struct error err;
    if (move(query, task->request, &err) < 0)
        response->result->error = query_error(query, &err);
    query_respond(query, response);
}

void serve_rename(struct rpc_call *call, const void *request, void *context)
{
    query_start(call, request, context, 2, rename_path);
}
