/* A connected socket on the loop, with a queue for what it cannot take yet. The process ignores SIGPIPE. */
#pragma once

#include <uv.h>

#include "lib/base/buffer.h"

struct buffered_socket;

/* None runs inside a function below. Each may close the socket. */
struct buffered_socket_events {
    void (*received)(void *context, const uint8_t *data, size_t size);
    /* What a flush had to leave in the queue has left. May be NULL. */
    void (*drained)(void *context);
    /* The peer has gone. The socket must still be closed. */
    void (*ended)(void *context);
};

/* Takes `fd`, also when it fails with NULL. A `sensitive` one leaves no copy of what passes. */
struct buffered_socket *buffered_socket_open(uv_loop_t *loop, int fd, bool sensitive,
                                             const struct buffered_socket_events *events, void *context);
/* Add to it, then flush. */
struct buffer *buffered_socket_queue(struct buffered_socket *socket);
/* Writes what it can now, and the rest when it can. */
void buffered_socket_flush(struct buffered_socket *socket);
/* While it is paused, it reads nothing. */
void buffered_socket_pause(struct buffered_socket *socket, bool paused);
/* Drops what is still in the queue. */
void buffered_socket_close(struct buffered_socket *socket);
