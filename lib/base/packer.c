#include "lib/base/packer.h"

#include "lib/base/memory.h"

enum {
    NOT_WORTH_KEEPING_OPEN = 16 << 10
};

static void close_batch(struct packer *packer, struct batch *batch)
{
    struct batch full = *batch;
    *batch = (struct batch){0};
    if (full.count)
        packer->send(packer->context, full);
}

static struct batch *make_room(struct packer *packer, size_t bytes)
{
    struct batch *empty = NULL;
    struct batch *fullest = packer->open;
    for (struct batch *batch = packer->open; batch < packer->open + ARRAY_SIZE(packer->open); batch++) {
        if (batch->count && batch->bytes + bytes <= BATCH_BYTES)
            return batch;
        empty = batch->count ? empty : batch;
        fullest = batch->bytes > fullest->bytes ? batch : fullest;
    }
    if (!empty)
        close_batch(packer, fullest);
    return empty ? empty : fullest;
}

void packer_add(struct packer *packer, void *item, size_t bytes)
{
    struct batch *batch = make_room(packer, bytes);
    if (!(batch->count & (batch->count - 1))) /* at 0, and at each power of two */
        batch->items = xrealloc(batch->items, 2 * batch->count + 1, sizeof *batch->items);
    batch->items[batch->count++] = item;
    batch->bytes += bytes;
    if (batch->count == BATCH_PATHS || BATCH_BYTES - batch->bytes < NOT_WORTH_KEEPING_OPEN)
        close_batch(packer, batch);
}

void packer_flush(struct packer *packer)
{
    for (size_t i = 0; i < ARRAY_SIZE(packer->open); i++)
        close_batch(packer, &packer->open[i]);
}
