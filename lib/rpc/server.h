/* A gRPC server on an rpc_loop. */
#pragma once

#include "lib/rpc/call.h"
#include "lib/rpc/identity.h"
#include "lib/rpc/loop.h"
#include "lib/rpc/tls_files.h"

struct rpc_server;

struct rpc_route {
    const struct rpc_method *method;
    /* Gets a call with its first request, and must finish it, at once or later. */
    void (*handle)(struct rpc_call *call, const void *request, void *context);
};

struct rpc_server_setup {
    const struct rpc_route *routes; /* ends with a NULL method, and outlives the server */
    void *context;
    int largest_request;
    const char *listen;      /* a gRPC target; NULL for a server that only adopts connections */
    const char *also_listen; /* a second one, or NULL */
    int handshake_ms;        /* how long a client on those may take to introduce itself; 0 for 20 s */

    /* With an identity, `listen` speaks mutual TLS. A client that has proved that it holds the key of its
     * certificate is then put to `admits`, on any thread, before a byte of its HTTP/2 is read. */
    const struct identity *identity;
    bool (*admits)(void *context, const char *certificate);
    /* In place of those two: mutual TLS with the clients that the files' CA has signed. */
    const struct tls_files *tls;
};

struct rpc_server *rpc_server_start(struct rpc_loop *loop, const struct rpc_server_setup *setup,
                                    struct error *err);
/* Serves a connected, non-blocking socket in plaintext, and takes it. */
void rpc_server_adopt(struct rpc_server *server, int fd);

/* Closes the listener and takes no new call. Connections close as their calls end. */
void rpc_server_drain(struct rpc_server *server);
/* Also cuts the connections. The server is freed once its calls are finished. */
void rpc_server_stop(struct rpc_server *server);
