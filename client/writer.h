/* Sends writes to a guest in order: small ones in batches, large ones as streams. It gathers the paths that
 * fail, and stops sending once the sandbox cannot be reached. */
#pragma once

#include "client/internal.h"

/* With paths and framing, under gRPC's usual limit of 4 MB. */
enum {
    BATCH_BYTES = 3500000
};

struct writer {
    warmcell_sandbox *sandbox; /* all else starts as zero */
    PROTO(FileWrite) * *batch;
    size_t count;
    size_t bytes;

    struct rpc_status status; /* of the call that broke */
    size_t failed;
    int first_errno;
    char *failures;
};

/* It copies what it keeps. */
void writer_add(struct writer *writer, const struct warmcell_file *file);
/* The same for a file whose content is all that `fd` gives; `name` is for messages about reading it. */
void writer_add_stream(struct writer *writer, const struct warmcell_file *file, int fd, const char *name);
/* For a path that failed on our side. */
void writer_note_failure(struct writer *writer, const char *path, int code, const char *reason);
/* Sends the rest, and frees all. */
int writer_finish(struct writer *writer, struct warmcell_error *error);
