/* Holds connections until they have begun to speak HTTP/2, and closes those that do not. libgrpc would wait
 * for ever on one that it did not accept itself. */
#pragma once

#include <stdint.h>
#include <sys/queue.h>
#include <uv.h>

struct lobby {
    uv_loop_t *loop;
    uint64_t patience_ms;
    /* It takes the connection. */
    void (*admit)(struct lobby *lobby, int fd);
    LIST_HEAD(, visitor) visitors;
};

/* Takes `fd`. */
void lobby_enter(struct lobby *lobby, int fd);
/* Closes those that have been silent for this long. */
void lobby_clear(struct lobby *lobby, uint64_t silent_ms);
