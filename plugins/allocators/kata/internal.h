/* The allocator's state on the loop, which kata.c and watch.c share. */
#pragma once

#include <sys/queue.h>

#include "lib/base/tree.h"
#include "plugins/allocators/kata/events.h"

struct allocator {
    struct site site;
    void *by_id;
    LIST_HEAD(, sandbox) sandboxes;

    struct events *events;
    warmcell_handle roll_call; /* a timer */
};

struct sandbox {
    struct container container;
    struct allocator *allocator;
    LIST_ENTRY(sandbox) link;
    char *bootstrap;     /* its endpoint; NULL for one that was adopted */
    warmcell_op start;   /* create or adopt */
    warmcell_op destroy; /* the latest */

    /* While it is busy, a background thread owns the container and these results. */
    bool busy;
    int result;
    struct error err;

    bool running; /* as the core was told */
    bool has_exited;
    int64_t exit_status;        /* negative when unknown */
    int64_t short_of_memory_at; /* when the kernel last killed in it for that; else 0 */
    warmcell_handle obituary;   /* a timer */
};

static inline struct sandbox *sandbox_find(const struct allocator *allocator, const char *id)
{
    char *found = tree_find(&allocator->by_id, id, by_text);
    return found ? CONTAINER_OF(found, struct sandbox, container.id) : NULL;
}

/* watch.c */
void watch_event(void *allocator, const struct event *event);
/* Reports a sandbox as lost, if it was running and has exited. */
void watch_check(struct sandbox *sandbox);
