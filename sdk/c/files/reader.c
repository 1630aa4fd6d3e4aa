#include "sdk/c/files/reader.h"

#include <string.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"

static void add_step(struct reader *reader, PROTO(GetReadFilesPlanResponse) * step)
{
    reader->steps = xrealloc(reader->steps, reader->step_count + 1, sizeof(void *));
    reader->steps[reader->step_count++] = step;
    reader->entries = xrealloc(reader->entries, reader->count + step->n_files, sizeof *reader->entries);
    for (size_t i = 0; i < step->n_files; i++) {
        struct planned *entry = &reader->entries[reader->count++];
        *entry = (struct planned){.info = step->files[i], .path = rpc_text(step->files[i]->path)};
        if (!entry->path)
            outcome_break(reader->outcome, RPC_INTERNAL, "the guest sent a path with a NUL byte");
    }
}

static void ask(struct reader *reader, const PROTO(GetReadFilesPlanRequest) * request)
{
    struct outcome *outcome = reader->outcome;
    struct rpc_stream *stream = rpc_stream_open(outcome->sandbox->client, &RPC_GET_READ_FILES_PLAN, NEVER);
    rpc_stream_send(stream, request, true);
    for (void *step = NULL; outcome_admits(outcome, reader->count / 2 + reader->step_count / 2) &&
                            (step = rpc_stream_receive(stream));)
        add_step(reader, step);
    outcome_end_stream(outcome, stream);
}

void reader_plan(struct reader *reader, ProtobufCBinaryData *paths, size_t count)
{
    PROTO(GetReadFilesPlanRequest) request = PROTO_INIT(GET_READ_FILES_PLAN_REQUEST);
    request.tree = rpc_bytes(reader->tree);
    if (reader->tree)
        ask(reader, &request);
    for (size_t sent = 0; sent < count && outcome_is_sound(reader->outcome); sent += request.n_paths) {
        request.paths = paths + sent;
        request.n_paths = paths_in_one_call(request.paths, count - sent);
        ask(reader, &request);
    }
}

char *reader_remote_path(const struct reader *reader, const struct planned *entry)
{
    if (!reader->tree)
        return xstrdup(entry->path);
    return entry->path[0] ? path_join(reader->tree, entry->path) : xstrdup(reader->tree);
}

static void read_stream(struct reader *reader, const struct planned *file)
{
    struct outcome *outcome = reader->outcome;
    if (!outcome_is_sound(outcome))
        return;
    autofree char *path = reader_remote_path(reader, file);
    PROTO(ReadFileRequest) request = PROTO_INIT(READ_FILE_REQUEST);
    request.path = rpc_bytes(path);
    request.skip_holes = reader->takes_holes;
    struct rpc_stream *stream = rpc_stream_open(outcome->sandbox->client, &RPC_READ_FILE, NEVER);
    rpc_stream_send(stream, &request, true);

    bool going = true;
    for (PROTO(ReadFileResponse) *part = NULL; going && (part = rpc_stream_receive(stream));
         rpc_message_free(part)) {
        if (part->error)
            reader->failed(reader->context, file, part->error->code, part->error->message);
        uint64_t hole = reader->takes_holes ? part->hole : 0;
        going = !part->error && reader->content(reader->context, file, (struct part){hole, part->content});
        outcome_advance(outcome, hole + part->content.len);
    }
    if (!going)
        rpc_stream_free(stream);
    else if (outcome_end_stream(outcome, stream))
        reader->content(reader->context, file, (struct part){.is_last = true});
    else
        reader->failed(reader->context, file, ECONNABORTED, NULL);
}

static void batch_read(void *context, struct batch batch, const void *message)
{
    struct reader *reader = context;
    const PROTO(ReadFilesResponse) *response = message;
    for (size_t i = 0; response && i < batch.count && outcome_is_sound(reader->outcome); i++) {
        const PROTO(ReadResult) *result = i < response->n_results ? response->results[i] : NULL;
        if (!result)
            reader->failed(reader->context, batch.items[i], EPROTO, "the guest gave no result");
        else if (result->error)
            reader->failed(reader->context, batch.items[i], result->error->code, result->error->message);
        else if (result->too_large)
            read_stream(reader, batch.items[i]);
        else if (reader->content(reader->context, batch.items[i], (struct part){0, result->content, true}))
            outcome_advance(reader->outcome, result->content.len);
    }
    free(batch.items);
}

static void send_batch(struct reader *reader, struct pipeline *pipeline, struct planned *files, size_t count)
{
    struct batch batch = {.items = xcalloc(count, sizeof *batch.items)};
    autostrv struct strv paths = {0};
    for (size_t i = 0; i < count; i++) {
        autofree char *path = files[i].target ? reader_remote_path(reader, &files[i]) : NULL;
        if (path) {
            batch.items[batch.count++] = &files[i];
            strv_add(&paths, path);
        }
    }
    PROTO(ReadFilesRequest) request = PROTO_INIT(READ_FILES_REQUEST);
    autofree ProtobufCBinaryData *list = request.paths = rpc_bytes_list(strv_items(&paths), &request.n_paths);
    if (batch.count)
        pipeline_send(pipeline, &request, batch);
    else
        free(batch.items);
}

void reader_run(struct reader *reader)
{
    struct pipeline pipeline = {reader->outcome, &RPC_READ_FILES, batch_read, reader};
    struct planned *files = reader->entries;
    for (size_t i = 0; i < reader->step_count && outcome_is_sound(reader->outcome);
         files += reader->steps[i++]->n_files) {
        const PROTO(GetReadFilesPlanResponse) *step = reader->steps[i];
        if (step->step == WARMCELL__V1__GET_READ_FILES_PLAN_RESPONSE__STEP__STEP_BATCH) {
            send_batch(reader, &pipeline, files, step->n_files);
            continue;
        }
        for (size_t j = 0; j < step->n_files; j++)
            if (files[j].target)
                read_stream(reader, &files[j]);
    }
    pipeline_drain(&pipeline);
}

void reader_clear(struct reader *reader)
{
    for (size_t i = 0; i < reader->count; i++)
        free(reader->entries[i].path);
    for (size_t i = 0; i < reader->step_count; i++)
        rpc_message_free(reader->steps[i]);
    free(reader->entries);
    free(reader->steps);
}
