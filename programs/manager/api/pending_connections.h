/* Holds connections until they have begun to speak HTTP/2, and closes those that do not. libgrpc would wait
 * for ever on one that it did not accept itself. */
#pragma once

#include <stdint.h>
#include <sys/queue.h>
#include <uv.h>

struct pending_connections {
    uv_loop_t *loop;
    uint64_t timeout_ms;
    /* It takes the connection. */
    void (*admit)(struct pending_connections *pending, int fd);
    LIST_HEAD(, connection) connections;
};

/* Takes `fd`. */
void pending_connections_add(struct pending_connections *pending, int fd);
/* Closes those that have been silent for this long. */
void pending_connections_clear(struct pending_connections *pending, uint64_t silent_ms);
