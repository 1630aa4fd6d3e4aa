/* The guest's end of the channel; see lib/channel/frame.h. */
#pragma once

#include <uv.h>

#include "lib/base/error.h"
#include "lib/channel/frame.h"
#include "lib/io/deferred.h"
#include "lib/rpc/call.h"

struct channel {
    const struct rpc_service *service;
    /* The shim asks to end a command. `limit` is the pool's `memory`. */
    void (*memory_is_low)(void *context, uint64_t limit);
    void *context;

    uv_loop_t *loop;
    struct buffered_socket *socket;
    struct frame_reader reader;
    struct deferred flush;
    void *streams; /* by number */
    size_t open;
    uint64_t last_stream;
};

/* Takes `fd`, once the first three members are set, and greets the shim. The loop stops when the shim has
 * gone.
 */
int channel_open(struct channel *channel, uv_loop_t *loop, int fd, struct error *err);
/* A frame that belongs to no stream. */
void channel_tell(struct channel *channel, enum frame_kind kind, const void *data, size_t size);
