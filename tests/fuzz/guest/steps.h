/* An input is a list of steps: a byte for the kind, two for a size, and that many. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

enum {
    STEP_HEAD = 3,
    MOST_STEPS = 32,
    LARGEST_STEP = 1023,
    STEP_HURRIES = 0x80, /* in the kind: the next step comes before the guest's loop has run */
};

/* The size of the step at `head`, of which at least the head is among the `left` bytes. */
static inline size_t step_size(const uint8_t *head, size_t left)
{
    return MIN(left - STEP_HEAD, (size_t)(head[1] | head[2] << 8) & LARGEST_STEP);
}
