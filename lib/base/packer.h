/* Packs items into batches as they come: each goes into the first of a few open batches that has room. So few
 * are held at a time, neighbours stay together, and small items fill the gaps that large ones leave. */
#pragma once

#include <stddef.h>

enum {
    BATCH_BYTES = 3500000, /* with paths and framing; under gRPC's usual limit of 4 MB */
    BATCH_PATHS = 10000,
    BATCH_FRAMING = 32, /* more than an entry's tags, lengths, mode and time */
};

struct batch {
    void **items;
    size_t count;
    size_t bytes;
};

struct packer {
    /* It owns the array of items. */
    void (*send)(void *context, struct batch batch);
    void *context;
    struct batch open[3]; /* starts as zero */
};

/* `bytes` is at most BATCH_BYTES. */
void packer_add(struct packer *packer, void *item, size_t bytes);
void packer_flush(struct packer *packer);
