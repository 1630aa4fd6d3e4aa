/* sFuse: the shim learns, once, the one certificate that it accepts. */
#pragma once

#include "lib/rpc/call.h"
#include "lib/rpc_server/server.h"
#include "programs/shim/relay.h"
#include "programs/shim/secret.h"

struct fuse {
    const char *sandbox_id;
    struct relay *relay;
    void (*blown)(void *context);
    void *context;

    struct tls_server *client_tls; /* it admits nobody until the fuse has blown */
    char *certificate;
    struct fingerprint client;
    bool has_blown;

    struct rpc_service service;
    struct rpc_server *bootstrap;
    struct fingerprint manager; /* the one caller over TCP */
    struct tls_server *manager_tls;
    uv_timer_t closing;
};

/* Once the first four members are set. Makes the sandbox's key, and serves Bootstrap on `listener`: over
 * mutual TLS, unless `secret` is NULL. */
int fuse_arm(struct fuse *fuse, uv_loop_t *loop, int listener, const struct secret *secret,
             struct error *err);
