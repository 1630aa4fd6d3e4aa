#include "sdk/c/files/writer.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/files.h"
#include "lib/base/sparse.h"

enum {
    STREAM_CHUNK = 1 << 20
};

static void batch_written(void *context, struct batch batch, const void *message)
{
    struct outcome *outcome = context;
    const PROTO(WriteFilesResponse) *response = message;
    uint64_t bytes = 0;
    for (size_t i = 0; i < batch.count; i++) {
        autofree PROTO(FileWrite) *file = batch.items[i];
        bytes += file->hard_link ? 0 : file->content.len;
        if (response)
            outcome_note(outcome, file->path, i < response->n_results ? response->results[i] : NULL);
    }
    free(batch.items);
    outcome_advance(outcome, bytes);
}

static void send_batch(void *context, struct batch batch)
{
    PROTO(WriteFilesRequest) request = PROTO_INIT(WRITE_FILES_REQUEST);
    request.n_files = batch.count;
    request.files = (void *)batch.items;
    pipeline_send(context, &request, batch);
}

void writer_init(struct writer *writer, struct outcome *outcome)
{
    *writer = (struct writer){.outcome = outcome,
                              .packer = {send_batch, &writer->pipeline},
                              .pipeline = {outcome, &RPC_WRITE_FILES, batch_written, outcome}};
}

void writer_flush(struct writer *writer)
{
    packer_flush(&writer->packer);
    pipeline_drain(&writer->pipeline);
}

/* It borrows the path, and has no content. */
static PROTO(FileWrite) describe(const struct writer *writer, const struct warmcell_file *file,
                                 const struct copy_details *details)
{
    PROTO(FileWrite) entry = PROTO_INIT(FILE_WRITE);
    entry.path = rpc_bytes(file->path);
    entry.type = (PROTO(FileType))file->type; /* the numbers are the same */
    entry.exclusive = !!(file->flags & WARMCELL_EXCLUSIVE);
    if (file->flags & WARMCELL_SET_MODE) {
        entry.permissions_case = WARMCELL__V1__FILE_WRITE__PERMISSIONS_MODE;
        entry.mode = file->mode;
    }
    if (details && writer->outcome->guest_is_faithful) { /* a lease adopted from 0.1.0 takes none */
        entry.time_case = WARMCELL__V1__FILE_WRITE__TIME_MTIME_NS;
        entry.mtime_ns = details->mtime;
        entry.sparse = details->is_sparse;
        entry.hard_link = details->is_hard_link;
    }
    return entry;
}

/* Points the request at the next part. False when it cannot be read. */
static bool next_chunk(const struct warmcell_file *file, int fd, bool is_sparse, size_t offset,
                       uint8_t *buffer, PROTO(WriteFileRequest) * request)
{
    ssize_t length = fd < 0      ? (ssize_t)MIN(file->length - offset, STREAM_CHUNK)
                     : is_sparse ? sparse_read(fd, buffer, STREAM_CHUNK, &request->hole)
                                 : read_full(fd, buffer, STREAM_CHUNK);
    request->content =
        (ProtobufCBinaryData){(size_t)length, fd < 0 ? (uint8_t *)file->content + offset : buffer};
    return length >= 0;
}

void writer_add_stream(struct writer *writer, const struct warmcell_file *file,
                       const struct copy_details *details, int fd, const char *name)
{
    struct outcome *outcome = writer->outcome;
    if (!outcome_is_sound(outcome))
        return;
    autofree uint8_t *buffer = fd < 0 ? NULL : xmalloc(STREAM_CHUNK);
    struct rpc_stream *stream = rpc_stream_open(outcome->sandbox->client, &RPC_WRITE_FILE, NEVER);
    PROTO(FileWrite) entry = describe(writer, file, details);
    PROTO(WriteFileRequest) request = PROTO_INIT(WRITE_FILE_REQUEST);
    request.file = &entry;

    for (size_t offset = 0; !request.last; offset += request.content.len, request.file = NULL) {
        if (!next_chunk(file, fd, entry.sparse, offset, buffer, &request)) {
            outcome_add_failure(outcome, rpc_bytes(name), errno, NULL);
            rpc_stream_free(stream); /* with no last request, the guest drops what it has */
            return;
        }
        request.last = request.content.len < STREAM_CHUNK;
        if (!rpc_stream_send(stream, &request, request.last))
            break;
        outcome_advance(outcome, request.hole + request.content.len);
    }

    automessage PROTO(WriteFileResponse) *response = rpc_stream_receive(stream);
    if (response)
        rpc_stream_free(stream);
    if (response || outcome_end_stream(outcome, stream))
        outcome_note(outcome, entry.path, response ? response->result : NULL);
}

/* Writes are in order while only one batch is open or in flight. */
static bool keeps_order(const struct writer *writer, size_t bytes)
{
    size_t held = 0;
    for (size_t i = 0; i < ARRAY_SIZE(writer->packer.open); i++)
        held += writer->packer.open[i].bytes;
    return !writer->pipeline.count && held + bytes <= BATCH_BYTES;
}

void writer_add(struct writer *writer, const struct warmcell_file *file, const struct copy_details *details)
{
    size_t path_length = strlen(file->path);
    size_t bytes = path_length + file->length + BATCH_FRAMING;
    if (path_length >= PATH_MAX || (file->type > WARMCELL_FILE && file->length >= PATH_MAX)) {
        outcome_add_failure(writer->outcome, rpc_bytes(file->path), ENAMETOOLONG, NULL);
        return;
    }
    if (writer->in_order && !keeps_order(writer, bytes))
        writer_flush(writer);
    if (bytes > BATCH_BYTES) {
        writer_add_stream(writer, file, details, -1, file->path);
        return;
    }

    PROTO(FileWrite) *entry = xmalloc(sizeof *entry + path_length + file->length);
    *entry = describe(writer, file, details);
    entry->path.data = memcpy(entry + 1, file->path, path_length);
    if (file->length)
        entry->content = (ProtobufCBinaryData){
            file->length, memcpy(entry->path.data + path_length, file->content, file->length)};
    packer_add(&writer->packer, entry, bytes);
}
