/* Accepts connections on the loop, and waits while descriptors are short. */
#pragma once

#include <uv.h>

struct door;

struct door_events {
    /* It takes the connection, which is non-blocking. */
    void (*entered)(void *context, int fd);
    /* None could be accepted. May be NULL. */
    void (*crowded)(void *context);
};

/* Takes `fd`, which listens. */
struct door *door_open(uv_loop_t *loop, int fd, const struct door_events *events, void *context);
/* Accepts NULL. */
void door_close(struct door *door);
