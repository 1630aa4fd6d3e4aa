#include "guest/files/service.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"
#include "guest/boot/privileges.h"
#include "guest/files/write.h"
#include "guest/guest.h"

enum {
    MAX_BATCH = 20000
}; /* so that the response fits a message even when every entry fails */

/* The start of each call's state. `body` runs on a worker, so that no command waits for a file, then `done`
 * on the loop. */
struct task {
    uv_work_t work;
    struct guest *guest;
    struct rpc_call *call;
    const void *request;
    void (*body)(struct task *task);
    void (*done)(struct task *task);
};

static void task_work(uv_work_t *work)
{
    static _Thread_local bool acts_as_user;
    if (!acts_as_user && privileges_act_as_user() < 0)
        abort(); /* never with the guest's own rights */
    acts_as_user = true;
    struct task *task = (struct task *)work;
    task->body(task);
}

static void task_done(uv_work_t *work, int status)
{
    (void)status;
    struct task *task = (struct task *)work;
    task->done(task);
}

static void task_queue(struct task *task)
{
    uv_queue_work(&task->guest->loop, &task->work, task_work, task_done);
}

static PROTO(FileError) * file_error(const struct error *err)
{
    size_t length = strnlen(err->text, 255);
    PROTO(FileError) *error = xcalloc(1, sizeof *error + length + 1);
    warmcell__v1__file_error__init(error);
    error->code = err->code;
    error->message = memcpy(error + 1, err->text, length);
    text_make_printable(error->message);
    return error;
}

struct batch {
    struct task task;
    PROTO(WriteResult) * results;
};

static void batch_write(struct task *task)
{
    struct batch *batch = (struct batch *)task;
    const PROTO(WriteFilesRequest) *request = task->request;
    autolocation struct location location = LOCATION_INIT;
    batch->results = xcalloc(request->n_files, sizeof *batch->results);
    for (size_t i = 0; i < request->n_files; i++) {
        struct error err;
        warmcell__v1__write_result__init(&batch->results[i]);
        if (write_entry(&task->guest->roots, request->files[i], &location, &err) < 0)
            batch->results[i].error = file_error(&err);
    }
}

static void batch_reply(struct task *task)
{
    autofree struct batch *batch = (struct batch *)task;
    autofree PROTO(WriteResult) *results = batch->results;
    size_t count = ((const PROTO(WriteFilesRequest) *)task->request)->n_files;
    autofree PROTO(WriteResult) **pointers = xcalloc(count, sizeof(PROTO(WriteResult) *));
    for (size_t i = 0; i < count; i++)
        pointers[i] = &results[i];

    PROTO(WriteFilesResponse) response = PROTO_INIT(WRITE_FILES_RESPONSE);
    response.n_results = count;
    response.results = pointers;
    rpc_call_reply(task->call, &response);
    for (size_t i = 0; i < count; i++)
        free(results[i].error);
}

void serve_write_files(struct rpc_call *call, const void *request, void *context)
{
    if (((const PROTO(WriteFilesRequest) *)request)->n_files > MAX_BATCH) {
        rpc_call_fail(call, RPC_RESOURCE_EXHAUSTED, "a batch is limited to %d paths", MAX_BATCH);
        return;
    }
    struct batch *batch = xcalloc(1, sizeof *batch);
    batch->task = (struct task){
        .guest = context, .call = call, .request = request, .body = batch_write, .done = batch_reply};
    task_queue(&batch->task);
}

struct upload {
    struct task task;
    struct location location;
    struct draft draft;
    bool begun;
    bool failed;
    struct error err;
};

static int upload_apply(struct upload *upload, const PROTO(WriteFileRequest) * request)
{
    struct error *err = &upload->err;
    if (!request) {
        draft_discard(&upload->draft, &upload->location);
        return error_set(err, ECANCELED, "the stream ended before its last request");
    }
    if (!upload->begun &&
        draft_begin(&upload->draft, &upload->task.guest->roots, request->file, &upload->location, err) < 0)
        return error_result(err);
    upload->begun = true;
    if (draft_append(&upload->draft, &upload->location, request->content, err) < 0)
        return error_result(err);
    return request->last ? draft_publish(&upload->draft, &upload->location, err) : 0;
}

static void upload_write(struct task *task)
{
    struct upload *upload = (struct upload *)task;
    upload->failed = upload_apply(upload, task->request) < 0;
}

static void upload_written(struct task *task)
{
    struct upload *upload = (struct upload *)task;
    if (upload->draft.fd >= 0) {
        rpc_call_receive(task->call);
        return;
    }

    autofree PROTO(FileError) *error = upload->failed ? file_error(&upload->err) : NULL;
    PROTO(WriteResult) result = PROTO_INIT(WRITE_RESULT);
    result.error = error;
    PROTO(WriteFileResponse) response = PROTO_INIT(WRITE_FILE_RESPONSE);
    response.result = &result;
    rpc_call_reply(task->call, &response);
    location_clear(&upload->location);
    free(upload);
}

static void upload_received(void *context, const void *request)
{
    struct task *task = context;
    task->request = request;
    task_queue(task);
}

void serve_write_file(struct rpc_call *call, const void *request, void *context)
{
    const PROTO(FileWrite) *file = ((const PROTO(WriteFileRequest) *)request)->file;
    if (!file || (unsigned)file->type > WARMCELL__V1__FILE_TYPE__FILE_TYPE_FILE) {
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "the first request must name a regular file");
        return;
    }
    struct upload *upload = xmalloc(sizeof *upload);
    *upload = (struct upload){
        .task = {.guest = context, .call = call, .body = upload_write, .done = upload_written},
        .location = LOCATION_INIT,
        .draft.fd = -1};
    rpc_call_listen(call, &(struct rpc_call_events){.received = upload_received}, upload);
    upload_received(upload, request);
}

struct query {
    struct task task;
    char *path; /* NULL after a failure */
    struct stat info;
    struct error err;
};

static void query_look(struct task *task)
{
    struct query *query = (struct query *)task;
    const PROTO(StatRequest) *request = task->request;
    autolocation struct location location = LOCATION_INIT;
    autofree char *path = rpc_text(request->path);
    if (!path)
        error_fill(&query->err, EINVAL, "the path has a NUL byte");
    else if (resolve(&task->guest->roots, path, request->follow ? RESOLVE_FOLLOW : 0, &location,
                     &query->err) < 0)
        return;
    else if (fstatat(location.dir, location.name, &query->info, AT_SYMLINK_NOFOLLOW) < 0)
        error_fill(&query->err, errno, "%s", strerror(errno));
    else
        query->path = strcmp(location.name, ".") == 0 ? xstrdup(location.folder)
                                                      : path_join(location.folder, location.name);
}

static PROTO(FileType) type_of(mode_t mode)
{
    if (S_ISREG(mode))
        return WARMCELL__V1__FILE_TYPE__FILE_TYPE_FILE;
    if (S_ISDIR(mode))
        return WARMCELL__V1__FILE_TYPE__FILE_TYPE_DIRECTORY;
    return S_ISLNK(mode) ? WARMCELL__V1__FILE_TYPE__FILE_TYPE_SYMLINK
                         : WARMCELL__V1__FILE_TYPE__FILE_TYPE_OTHER;
}

static void query_reply(struct task *task)
{
    autofree struct query *query = (struct query *)task;
    autofree char *path = query->path;
    autofree PROTO(FileError) *error = path ? NULL : file_error(&query->err);
    PROTO(FileInfo) info = PROTO_INIT(FILE_INFO);
    info.path = rpc_bytes(path);
    info.type = type_of(query->info.st_mode);
    info.size = (uint64_t)query->info.st_size;
    info.mode = query->info.st_mode & ALLPERMS;
    info.mtime_ns =
        (int64_t)((uint64_t)query->info.st_mtim.tv_sec * 1000000000 + (uint64_t)query->info.st_mtim.tv_nsec);

    PROTO(StatResponse) response = PROTO_INIT(STAT_RESPONSE);
    response.info = path ? &info : NULL;
    response.error = error;
    rpc_call_reply(task->call, &response);
}

void serve_stat(struct rpc_call *call, const void *request, void *context)
{
    struct query *query = xcalloc(1, sizeof *query);
    query->task = (struct task){
        .guest = context, .call = call, .request = request, .body = query_look, .done = query_reply};
    task_queue(&query->task);
}
