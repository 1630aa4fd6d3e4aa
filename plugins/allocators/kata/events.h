/* containerd's events about tasks. A thread reads them, and subscribes again when containerd is back. */
#pragma once

#include "plugins/allocators/kata/container.h"

enum event_kind {
    EVENT_SUBSCRIBED, /* any number of events may have been missed before */
    EVENT_CUT_OFF,    /* `text` says why */
    EVENT_EXIT,       /* `text` is the sandbox's id, here and below */
    EVENT_OUT_OF_MEMORY,
};

struct event {
    enum event_kind kind;
    char *text;
    uint32_t exit_status;
};

struct events;

/* `handle` runs on the loop. */
struct events *events_start(const struct site *site, void (*handle)(void *context, const struct event *event),
                            void *context, struct error *err);
/* Accepts NULL. */
void events_stop(struct events *events);
