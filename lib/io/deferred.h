/* Work that runs as soon as the event loop's current callbacks have returned, at the cost of no system call.
 * One loop in a process can have it. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <uv.h>

struct deferred {
    void (*run)(struct deferred *work); /* may free it, or schedule it again */
    bool is_scheduled;
    TAILQ_ENTRY(deferred) link;
};

void deferred_open(uv_loop_t *loop);
/* Work that is scheduled already keeps its place. */
void deferred_schedule(struct deferred *work);
void deferred_cancel(struct deferred *work);
/* Runs all that is scheduled, for a loop that has stopped. */
void deferred_run(void);
