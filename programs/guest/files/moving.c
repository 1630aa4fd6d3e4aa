/* Remove and Rename. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "programs/guest/files/service.h"
#include "programs/guest/files/task.h"
#include "programs/guest/files/write.h"

enum {
    DEEPEST = 2048 /* no path that a program can name has more */
};

/* Opens a folder and reads its names, or returns -1 with errno. */
static int open_folder(int dir, const char *name, int depth, struct strv *names)
{
    errno = ENAMETOOLONG;
    autoclose int folder = depth == DEEPEST ? -1 : open_real_folder(dir, name);
    return folder < 0 || list_folder(folder, ".", names) < 0 ? -1 : take_fd(&folder);
}

/* These two return 0 or an errno. This one goes on after a failure, as `rm -r` does. */
static int remove_entry(int dir, const char *name, int depth)
{
    if (unlinkat(dir, name, 0) == 0)
        return 0;
    if (errno != EISDIR)
        return errno;
    autostrv struct strv names = {0};
    autoclose int folder = open_folder(dir, name, depth, &names);
    int failure = folder < 0 ? errno : 0;
    for (size_t i = 0; folder >= 0 && i < names.count; i++) {
        int code = remove_entry(folder, names.items[i], depth + 1);
        failure = failure || code == ENOENT ? failure : code;
    }
    return unlinkat(dir, name, AT_REMOVEDIR) == 0 ? 0 : failure ? failure : errno;
}

static int copy_entry(int from, const char *name, int to, const char *new_name, int depth)
{
    struct stat info;
    if (fstatat(from, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno;
    if (S_ISLNK(info.st_mode)) {
        autofree char *target = read_link(from, name);
        return !target || symlinkat(target, to, new_name) < 0 ? errno : 0;
    }
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return EXDEV;

    autostrv struct strv names = {0};
    bool is_folder = S_ISDIR(info.st_mode);
    autoclose int source = is_folder ? open_folder(from, name, depth, &names)
                                     : openat(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (source < 0 || (is_folder && mkdirat(to, new_name, 0700) < 0))
        return errno;
    autoclose int copy = is_folder ? open_real_folder(to, new_name)
                                   : openat(to, new_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return errno;
    for (size_t i = 0; i < names.count; i++) {
        int code = copy_entry(source, names.items[i], copy, names.items[i], depth + 1);
        if (code)
            return code;
    }
    for (ssize_t sent = !is_folder; sent;)
        if ((sent = sendfile(copy, source, NULL, 1 << 24)) < 0)
            return errno;
    return fchmod(copy, info.st_mode & ALLPERMS) < 0 ||
                   futimens(copy, (struct timespec[]){info.st_atim, info.st_mtim}) < 0
               ? errno
               : 0;
}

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
        int code = result < 0 ? 0 : remove_entry(location.dir, location.name, 0);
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
    int code = copy_entry(old->dir, old->name, new->dir, name, 0);
    if (!code && renameat(new->dir, name, new->dir, new->name) < 0)
        code = errno;
    if (code)
        remove_entry(new->dir, name, 0);
    return code ? code : remove_entry(old->dir, old->name, 0);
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
