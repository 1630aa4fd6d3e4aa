/* The latest output of a command, both streams in their order. An offset counts bytes from the command's
 * first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A ring, and beside it one bit for each byte: whether that is of stderr. All zero is empty. */
struct backlog {
    uint64_t start;
    uint64_t end;
    size_t capacity;
    uint8_t *bytes;
    uint8_t *is_stderr;
};

/* It grows to hold it. */
void backlog_add(struct backlog *backlog, bool is_stderr, const void *data, size_t size);
void backlog_drop_before(struct backlog *backlog, uint64_t offset);
/* Points at bytes of one stream from `offset`, which is held and is before the end. Returns how many. */
size_t backlog_read(const struct backlog *backlog, uint64_t offset, size_t most, bool *is_stderr,
                    uint8_t **data);
