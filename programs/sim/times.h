/* A growing list of times or durations. All zero is an empty list. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/memory.h"

struct times {
    int64_t *items;
    size_t count;
    size_t capacity;
};

void times_add(struct times *list, int64_t time);
void times_sort(struct times *list);
void times_clear(struct times *list);

#define autotimes __attribute__((cleanup(times_clear)))

/* For qsort(), of int64_t or of structs that start with one. */
int by_time(const void *left, const void *right);

static inline double seconds_of(double microseconds)
{
    return microseconds / SECOND;
}
