/* The bytes of one gRPC call, as a server sees them. A transport makes one for each call: HTTP/2 in the
 * manager and the shim, the channel in the guest. Its taker reads messages from it, or passes it on unread.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/rpc/methods.h"

enum {
    /* How much of a call's requests a client may send beyond what the taker has consumed. */
    CALL_REQUEST_WINDOW = 2 << 20,
    /* Clients refuse trailers that are much longer. */
    CALL_LONGEST_STATUS = 990,
};

struct call_stream;

struct call_stream_ops {
    /* There is more in `output`. */
    void (*flush)(struct call_stream *stream);
    /* The taker has dealt with this many more bytes, so the client may send as many again. */
    void (*consumed)(struct call_stream *stream, size_t size);
    /* The taker's last call, which it owes also after a cancel. The status follows all of `output`. No event
     * follows. `text` is printable, and at most CALL_LONGEST_STATUS bytes. `reason` is NULL for the plain one
     * of the code. */
    void (*finish)(struct call_stream *stream, enum rpc_code code, const char *reason, const char *text);
};

/* `sent` may run inside an op of any stream. Each may finish its stream. */
struct call_stream_events {
    void (*data)(void *context, const uint8_t *data, size_t size);
    /* No request follows. */
    void (*ended)(void *context);
    /* This many bytes have left `output`. */
    void (*sent)(void *context, size_t size);
    /* The client has gone. It is the last event. */
    void (*cancelled)(void *context);
};

struct rpc_peer {
    int fd;           /* of the connection, to ask the kernel who is there */
    const char *name; /* the common name in its certificate, or NULL */
};

struct call_stream {
    const struct call_stream_ops *ops;
    const struct rpc_peer *peer; /* until a cancel; NULL on the channel */
    int64_t command_timeout;     /* from RPC_COMMAND_TIMEOUT_HEADER, or 0 */
    struct buffer output;

    /* The taker sets these. */
    const struct call_stream_events *events;
    void *context;
};
