/* WriteFiles and WriteFile. */
#include "programs/guest/files/service.h"
#include "programs/guest/files/task.h"
#include "programs/guest/files/write.h"

static void write_batch(struct task *task)
{
    struct query *query = (struct query *)task;
    const PROTO(WriteFilesRequest) *request = task->request;
    PROTO(WriteFilesResponse) *response = QUERY_NEW(query, WriteFilesResponse, write_files_response);
    response->n_results = request->n_files;
    response->results = query_allocate(query, request->n_files * sizeof(void *));

    struct writing writing = {.location = LOCATION_INIT};
    for (size_t i = 0; i < request->n_files; i++) {
        struct error err;
        response->results[i] = QUERY_NEW(query, PathResult, path_result);
        if (write_entry(query->roots, request->files[i], &writing, &err) < 0)
            response->results[i]->error = query_error(query, &err);
    }
    location_clear(&writing.location);
    query_respond(query, response);
}

void serve_write_files(struct rpc_call *call, const void *request, void *context)
{
    query_start(call, request, context, ((const PROTO(WriteFilesRequest) *)request)->n_files, write_batch);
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
    if (draft_append(&upload->draft, &upload->location, request->hole, request->content, err) < 0)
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

    PROTO(FileError) error = file_error(&upload->err);
    PROTO(PathResult) result = PROTO_INIT(PATH_RESULT);
    result.error = upload->failed ? &error : NULL;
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
    if (!file || file->hard_link || (unsigned)file->type > WARMCELL__V1__FILE_TYPE__FILE_TYPE_FILE) {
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
