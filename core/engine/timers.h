/* Deadlines in a binary heap. Those that fall together fire in the order in which they were set. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* All zero is a timer that is not set. */
struct timer {
    void (*fire)(struct timer *timer);
    int64_t when;
    uint64_t order;
    size_t position; /* in the heap, from 1 */
};

struct timers {
    struct timer **heap;
    size_t count;
    size_t capacity;
    uint64_t last_order;
};

/* Moves a timer that is set. NEVER clears it. */
void timer_set(struct timers *timers, struct timer *timer, int64_t when, void (*fire)(struct timer *timer));
void timer_clear(struct timers *timers, struct timer *timer);
/* The earliest, or NULL. */
struct timer *timers_first(const struct timers *timers);
