/* A gRPC server on a libuv loop, made of nghttp2 and OpenSSL. libgrpc's own server cannot serve a shim: it
 * needs threads and timers, opens its listeners itself, and holds a whole message before it checks the size.
 */
#pragma once

#include <uv.h>

#include "lib/rpc/call_stream.h"
#include "lib/tls/session.h"

struct rpc_server;

struct rpc_server_setup {
    uv_loop_t *loop;        /* with deferred work; see lib/io/deferred.h */
    struct tls_server *tls; /* NULL for plaintext; it must last until the server drains */
    uint64_t greeting_ms;   /* how long a client may take to begin speaking HTTP/2 */
    bool sensitive;         /* leave no copy of what passes */
    /* Takes a call, whose requests follow. */
    void (*take)(void *context, struct call_stream *stream, const char *path);
    void *context;
};

/* Takes `listener`, a stream socket of any family. */
NEVER_NULL struct rpc_server *rpc_server_start(const struct rpc_server_setup *setup, int listener);
/* These accept NULL. */

/* While it is paused, it reads from no client. */
void rpc_server_pause(struct rpc_server *server, bool paused);
/* Closes the listener and takes no new call. Connections close as their calls end. */
void rpc_server_drain(struct rpc_server *server);
/* Cuts the connections, which cancels their calls, and frees the server. Not from inside `take`. */
void rpc_server_stop(struct rpc_server *server);
