#include "lib/base/buffer.h"

#include <string.h>
#include <sys/param.h>

enum {
    SMALLEST = 256,
    LARGEST_KEPT_EMPTY = 64 << 10,
};

static void wipe(const struct buffer *buffer, size_t size)
{
    if (buffer->sensitive && size)
        explicit_bzero(buffer_data(buffer), size);
}

/* At least as much room again as it holds, so that a byte is moved a bounded number of times. */
static void make_room(struct buffer *buffer, size_t room)
{
    size_t size = buffer_size(buffer);
    size_t capacity = MAX(SMALLEST, size + MAX(size, room));
    bool fits_in_front = buffer->bytes && buffer->start >= size && buffer->capacity >= capacity;
    uint8_t *bytes = fits_in_front ? buffer->bytes : xmalloc(capacity);
    if (size)
        memcpy(bytes, buffer_data(buffer), size);
    wipe(buffer, size);
    if (!fits_in_front) {
        free(buffer->bytes);
        buffer->bytes = bytes;
        buffer->capacity = capacity;
    }
    buffer->start = 0;
    buffer->end = size;
}

uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
    if (!buffer->bytes || size > buffer->capacity - buffer->end)
        make_room(buffer, size);
    buffer->end += size;
    return buffer->bytes + buffer->end - size;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(buffer_extend(buffer, size), data, size);
}

void buffer_drop(struct buffer *buffer, size_t size)
{
    wipe(buffer, size);
    buffer->start += size;
    if (buffer->start < buffer->end)
        return;
    buffer->start = buffer->end = 0;
    if (buffer->capacity > LARGEST_KEPT_EMPTY)
        buffer_clear(buffer);
}

void buffer_clear(struct buffer *buffer)
{
    wipe(buffer, buffer_size(buffer));
    free(buffer->bytes);
    *buffer = (struct buffer){.sensitive = buffer->sensitive};
}
