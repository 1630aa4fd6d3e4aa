/* A queue of bytes in one piece of memory. All zero is an empty one. */
#pragma once

#include <stdint.h>

#include "lib/base/memory.h"

struct buffer {
    uint8_t *bytes;
    size_t start;
    size_t end;
    size_t capacity;
    bool sensitive; /* it overwrites the bytes that it lets go of */
};

static inline size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* The oldest byte. Any call below may move it. */
static inline uint8_t *buffer_data(const struct buffer *buffer)
{
    return buffer->bytes ? buffer->bytes + buffer->start : NULL;
}

/* Adds `size` bytes, for the caller to fill. */
NEVER_NULL uint8_t *buffer_extend(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
/* Takes out the oldest `size` bytes. */
void buffer_drop(struct buffer *buffer, size_t size);
/* Frees its memory. It can be used again. */
void buffer_clear(struct buffer *buffer);
