/* ReadFiles and ReadFile. */
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/packer.h"
#include "lib/base/sparse.h"
#include "programs/guest/files/service.h"
#include "programs/guest/files/task.h"

enum {
    ERROR_BYTES = 300,
    STREAM_CHUNK = 1 << 20,
    MAX_QUEUED_CHUNKS = 3,
};

static int open_content(const struct roots *roots, ProtobufCBinaryData path, struct location *location,
                        struct stat *info, struct error *err)
{
    /* Few paths end in a symlink, so the first try does not look for one. */
    int fd = resolve_bytes(roots, path, 0, location, err) < 0
                 ? error_result(err)
                 : open_regular(location->dir, location->name, info, err);
    if (fd != -ELOOP)
        return fd;
    return resolve_bytes(roots, path, RESOLVE_FOLLOW, location, err) < 0
               ? error_result(err)
               : open_regular(location->dir, location->name, info, err);
}

/* It asks for a byte more than the size, which shows in one call that the file ends there. */
static int read_content(struct query *query, int fd, size_t size, PROTO(ReadResult) * result,
                        struct error *err)
{
    uint8_t *content = query_allocate(query, size + 1);
    ssize_t length = read(fd, content, size + 1);
    if (length < 0)
        return error_plain(err, errno);
    result->too_large = (size_t)length != size; /* it is changing, and a stream reads it to its end */
    result->content = (ProtobufCBinaryData){result->too_large ? 0 : size, content};
    return 0;
}

static void read_batch(struct task *task)
{
    struct query *query = (struct query *)task;
    const PROTO(ReadFilesRequest) *request = task->request;
    PROTO(ReadFilesResponse) *response = QUERY_NEW(query, ReadFilesResponse, read_files_response);
    response->n_results = request->n_paths;
    response->results = query_allocate(query, request->n_paths * sizeof(void *));

    autolocation struct location location = LOCATION_INIT;
    size_t room = BATCH_BYTES + ERROR_BYTES;
    for (size_t i = 0; i < request->n_paths; i++) {
        PROTO(ReadResult) *result = response->results[i] = QUERY_NEW(query, ReadResult, read_result);
        struct stat info = {0};
        struct error err;
        autoclose int fd = open_content(query->roots, request->paths[i], &location, &info, &err);
        size_t size = fd < 0 ? 0 : (size_t)info.st_size;
        result->too_large = size + ERROR_BYTES > room;
        if (result->too_large)
            continue;
        if (fd < 0 || read_content(query, fd, size, result, &err) < 0)
            result->error = query_error(query, &err);
        room -= size + (result->error ? ERROR_BYTES : 0);
    }
    query_respond(query, response);
}

void serve_read_files(struct rpc_call *call, const void *request, void *context)
{
    query_start(call, request, context, ((const PROTO(ReadFilesRequest) *)request)->n_paths, read_batch);
}

struct download {
    struct task task;
    int fd;
    bool reading; /* a worker has the fields below */
    bool cancelled;
    uint64_t hole;
    ssize_t length; /* negative with an error */
    struct error err;
    uint8_t chunk[STREAM_CHUNK];
};

static void read_chunk(struct task *task)
{
    struct download *download = (struct download *)task;
    const PROTO(ReadFileRequest) *request = task->request;
    if (download->fd < 0) {
        autolocation struct location location = LOCATION_INIT;
        download->fd =
            open_content(&task->guest->roots, request->path, &location, &(struct stat){0}, &download->err);
    }
    if (download->fd < 0) {
        download->length = -1;
        return;
    }
    download->length = request->skip_holes
                           ? sparse_read(download->fd, download->chunk, STREAM_CHUNK, &download->hole)
                           : read_full(download->fd, download->chunk, STREAM_CHUNK);
    if (download->length < 0)
        error_plain(&download->err, errno);
}

static void read_on(void *context)
{
    struct download *download = context;
    if (download->reading)
        return;
    download->reading = true;
    task_queue(&download->task);
}

static void send_chunk(struct task *task)
{
    struct download *download = (struct download *)task;
    download->reading = false;
    PROTO(ReadFileResponse) response = PROTO_INIT(READ_FILE_RESPONSE);
    response.hole = download->hole;
    PROTO(FileError) error = file_error(&download->err);
    if (download->length < 0)
        response.error = &error;
    else
        response.content = (ProtobufCBinaryData){(size_t)download->length, download->chunk};

    if (download->length == STREAM_CHUNK && !download->cancelled) {
        if (rpc_call_send(task->call, &response) < MAX_QUEUED_CHUNKS)
            read_on(download);
        return;
    }
    if (download->cancelled)
        rpc_call_fail(task->call, RPC_CANCELLED, "the caller left");
    else
        rpc_call_reply(task->call, &response);
    close_at(&download->fd);
    free(download);
}

static void cancel_download(void *context)
{
    ((struct download *)context)->cancelled = true;
    read_on(context);
}

void serve_read_file(struct rpc_call *call, const void *request, void *context)
{
    struct download *download = xcalloc(1, sizeof *download);
    download->task = (struct task){
        .guest = context, .call = call, .request = request, .body = read_chunk, .done = send_chunk};
    download->fd = -1;
    rpc_call_listen(call, &(struct rpc_call_events){.cancelled = cancel_download, .drained = read_on},
                    download);
    read_on(download);
}
