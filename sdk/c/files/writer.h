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

void writer_init(struct writer *writer, struct outcome *outcome);
/* It copies what it keeps. */
void writer_add(struct writer *writer, const struct warmcell_file *file);
/* The same for a file whose content is all that `fd` gives; `name` is for messages about reading it. */
void writer_add_stream(struct writer *writer, const struct warmcell_file *file, int fd, const char *name);
/* Returns when all that was added is written. The writer then holds nothing. */
void writer_flush(struct writer *writer);
