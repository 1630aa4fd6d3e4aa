/* Accepts connections on the loop, and waits while descriptors are short. */
#pragma once

#include <uv.h>

struct acceptor;

struct acceptor_events {
    /* It takes the connection, which is non-blocking. */
    void (*accepted)(void *context, int fd);
    /* None could be accepted. May be NULL. */
    void (*crowded)(void *context);
};

/* Takes `fd`, which listens. */
struct acceptor *acceptor_open(uv_loop_t *loop, int fd, const struct acceptor_events *events, void *context);
/* Leaves those who come waiting for a moment. */
void acceptor_rest(struct acceptor *acceptor);
/* Accepts NULL. */
void acceptor_close(struct acceptor *acceptor);
