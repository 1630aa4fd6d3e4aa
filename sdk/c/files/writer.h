/* Sends writes to a guest: small ones packed into batches, which travel side by side, and large ones as
 * streams. */
#pragma once

#include "sdk/c/files/pipeline.h"

struct writer {
    struct outcome *outcome;
    struct packer packer;
    struct pipeline pipeline;
    bool in_order; /* the caller's to set, after a flush: what it adds then is written in that order */
};

/* What a copy keeps of a file besides. */
struct copy_details {
    int64_t mtime;
    bool is_sparse;
    bool is_hard_link; /* the content is the path of a file that has been written */
};

void writer_init(struct writer *writer, struct outcome *outcome);
/* It copies what it keeps. `details` may be NULL. */
void writer_add(struct writer *writer, const struct warmcell_file *file, const struct copy_details *details);
/* The same for a file whose content is all that `fd` gives; `name` is for messages about reading it. */
void writer_add_stream(struct writer *writer, const struct warmcell_file *file,
                       const struct copy_details *details, int fd, const char *name);
/* Returns when all that was added is written. The writer then holds nothing. */
void writer_flush(struct writer *writer);
