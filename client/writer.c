#include "client/writer.h"

#include <string.h>
#include <sys/param.h>

#include "base/files.h"

enum {
    BATCH_PATHS = 10000,
    FRAMING = 32, /* more than an entry's tags, lengths and mode */
    STREAM_CHUNK = 1 << 20,
    LISTED_BYTES = 3000,
};

void writer_note_failure(struct writer *writer, const char *path, int code, const char *reason)
{
    if (!writer->failed++)
        writer->first_errno = code;
    autofree char *before = writer->failures;
    if (!before)
        writer->failures = xformat("%.500s: %.300s", path, reason);
    else if (strlen(before) < LISTED_BYTES)
        writer->failures = xformat("%s; %.500s: %.300s", before, path, reason);
    else
        writer->failures = TAKE(before);
}

static void note_result(struct writer *writer, const PROTO(FileWrite) * file,
                        const PROTO(WriteResult) * result)
{
    autofree char *path = result && !result->error ? NULL : rpc_text(file->path);
    if (path)
        writer_note_failure(writer, path, result ? result->error->code : EPROTO,
                            result ? result->error->message : "the guest gave no result");
}

static void flush(struct writer *writer)
{
    PROTO(WriteFilesRequest) request = PROTO_INIT(WRITE_FILES_REQUEST);
    request.n_files = writer->count;
    request.files = writer->batch;
    automessage PROTO(WriteFilesResponse) *response = NULL;
    if (writer->count && writer->status.code == RPC_OK)
        response = rpc_unary(writer->sandbox->channel, &RPC_WRITE_FILES, &request, NEVER, &writer->status);

    for (size_t i = 0; i < writer->count; i++) {
        if (response)
            note_result(writer, writer->batch[i], i < response->n_results ? response->results[i] : NULL);
        free(writer->batch[i]);
    }
    writer->count = writer->bytes = 0;
}

/* It borrows the path, and has no content. */
static PROTO(FileWrite) describe(const struct warmcell_file *file)
{
    PROTO(FileWrite) entry = PROTO_INIT(FILE_WRITE);
    entry.path = rpc_bytes(file->path);
    entry.type = (PROTO(FileType))file->type; /* the numbers are the same */
    if (file->flags & WARMCELL_SET_MODE) {
        entry.permissions_case = WARMCELL__V1__FILE_WRITE__PERMISSIONS_MODE;
        entry.mode = file->mode;
    }
    return entry;
}

/* Points `chunk` at the next part. False when it cannot be read. */
static bool next_chunk(const struct warmcell_file *file, int fd, size_t offset, uint8_t *buffer,
                       ProtobufCBinaryData *chunk)
{
    ssize_t length =
        fd < 0 ? (ssize_t)MIN(file->length - offset, STREAM_CHUNK) : read_full(fd, buffer, STREAM_CHUNK);
    *chunk = (ProtobufCBinaryData){(size_t)length, fd < 0 ? (uint8_t *)file->content + offset : buffer};
    return length >= 0;
}

void writer_add_stream(struct writer *writer, const struct warmcell_file *file, int fd, const char *name)
{
    flush(writer);
    if (writer->status.code != RPC_OK)
        return;
    autofree uint8_t *buffer = fd < 0 ? NULL : xmalloc(STREAM_CHUNK);
    struct rpc_stream *stream = rpc_stream_open(writer->sandbox->channel, &RPC_WRITE_FILE, NEVER);
    PROTO(FileWrite) entry = describe(file);
    PROTO(WriteFileRequest) request = PROTO_INIT(WRITE_FILE_REQUEST);
    request.file = &entry;

    for (size_t offset = 0; !request.last; offset += request.content.len, request.file = NULL) {
        if (!next_chunk(file, fd, offset, buffer, &request.content)) {
            writer_note_failure(writer, name, errno, strerror(errno));
            rpc_stream_free(stream); /* with no last request, the guest drops what it has */
            return;
        }
        request.last = request.content.len < STREAM_CHUNK;
        if (!rpc_stream_send(stream, &request, request.last))
            break;
    }

    automessage PROTO(WriteFileResponse) *response = rpc_stream_receive(stream);
    if (response)
        note_result(writer, &entry, response->result);
    else
        rpc_stream_status(stream, &writer->status);
    if (!response && writer->status.code == RPC_OK)
        note_result(writer, &entry, NULL);
    rpc_stream_free(stream);
}

void writer_add(struct writer *writer, const struct warmcell_file *file)
{
    size_t path_length = strlen(file->path);
    size_t bytes = path_length + file->length + FRAMING;
    if (bytes > BATCH_BYTES && (file->type > WARMCELL_FILE || path_length >= PATH_MAX)) {
        writer_note_failure(writer, file->path, ENAMETOOLONG, strerror(ENAMETOOLONG));
        return;
    }
    if (bytes > BATCH_BYTES) {
        writer_add_stream(writer, file, -1, file->path);
        return;
    }
    if (writer->bytes + bytes > BATCH_BYTES || writer->count == BATCH_PATHS)
        flush(writer);

    PROTO(FileWrite) *entry = xmalloc(sizeof *entry + path_length + file->length);
    *entry = describe(file);
    entry->path.data = memcpy(entry + 1, file->path, path_length);
    if (file->length)
        entry->content = (ProtobufCBinaryData){
            file->length, memcpy(entry->path.data + path_length, file->content, file->length)};
    if (!writer->batch)
        writer->batch = xcalloc(BATCH_PATHS, sizeof(PROTO(FileWrite) *));
    writer->batch[writer->count++] = entry;
    writer->bytes += bytes;
}

int writer_finish(struct writer *writer, struct warmcell_error *error)
{
    flush(writer);
    free(writer->batch);
    autofree char *failures = writer->failures;
    if (writer->status.code != RPC_OK)
        return client_guest_failure(writer->sandbox, &writer->status, error);
    if (!failures)
        return 0;

    if (writer->failed == 1)
        client_error(error, WARMCELL_ERROR_FILE, "%s", failures);
    else
        client_error(error, WARMCELL_ERROR_FILE, "%zu paths failed: %s%s", writer->failed, failures,
                     strlen(failures) < LISTED_BYTES ? "" : "; ...");
    if (error)
        error->os_error = writer->first_errno;
    return WARMCELL_ERROR_FILE;
}
