#include "core/engine/timers.h"

#include <stdbool.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"

static bool is_before(const struct timer *a, const struct timer *b)
{
    return a->when != b->when ? a->when < b->when : a->order < b->order;
}

static void put(struct timers *timers, size_t position, struct timer *timer)
{
    timers->heap[position] = timer;
    timer->position = position;
}

/* Puts `timer` into the hole at `position`, or as far up or down from there as it belongs. */
static void sift(struct timers *timers, size_t position, struct timer *timer)
{
    for (; position > 1 && is_before(timer, timers->heap[position / 2]); position /= 2)
        put(timers, position, timers->heap[position / 2]);
    for (size_t child = position * 2; child <= timers->count; position = child, child *= 2) {
        child += child < timers->count && is_before(timers->heap[child + 1], timers->heap[child]);
        if (!is_before(timers->heap[child], timer))
            break;
        put(timers, position, timers->heap[child]);
    }
    put(timers, position, timer);
}

void timer_clear(struct timers *timers, struct timer *timer)
{
    if (!timer->position)
        return;
    struct timer *last = timers->heap[timers->count--];
    if (last != timer)
        sift(timers, timer->position, last);
    timer->position = 0;
}

void timer_set(struct timers *timers, struct timer *timer, int64_t when, void (*fire)(struct timer *timer))
{
    timer_clear(timers, timer);
    if (when == NEVER)
        return;
    *timer = (struct timer){.fire = fire, .when = when, .order = ++timers->last_order};
    if (++timers->count >= timers->capacity) {
        timers->capacity = timers->count * 2;
        timers->heap = xrealloc(timers->heap, timers->capacity, sizeof(struct timer *));
    }
    sift(timers, timers->count, timer);
}

struct timer *timers_first(const struct timers *timers)
{
    return timers->count ? timers->heap[1] : NULL;
}
