/* gRPC's use of HTTP/2 on one connection, on bytes in memory. nghttp2 does the protocol. */
#pragma once

#include <uv.h>

#include "lib/rpc/call_stream.h"

struct http2;

struct http2_events {
    /* The client has sent its settings. */
    void (*greeted)(void *context);
    /* It takes the stream. */
    void (*call_began)(void *context, struct call_stream *stream, const char *path);
    /* Call http2_send() soon; at once, if a client is waiting for the end of a call. */
    void (*output_waits)(void *context, bool is_urgent);
};

NEVER_NULL struct http2 *http2_new(uv_loop_t *loop, const struct http2_events *events, void *context);
/* Cancels the calls that are open. */
void http2_free(struct http2 *http2);

/* Neither may run inside the other, or inside itself. */

/* False when the client has broken the protocol. */
bool http2_receive(struct http2 *http2, const uint8_t *data, size_t size);
/* Adds to `output`, until that holds about `limit` bytes. Returns 1 when it stopped for that reason, 0 when
 * there is no more, and -1 on failure. */
int http2_send(struct http2 *http2, struct buffer *output, size_t limit);

/* Tells the client to begin no more calls. */
void http2_drain(struct http2 *http2);
/* Whether nothing more will be sent or received. */
bool http2_is_done(const struct http2 *http2);
