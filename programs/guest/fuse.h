/* sFuse: the guest learns, once, the one certificate that it accepts. */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "lib/rpc/server.h"
#include "programs/guest/secret.h"

struct fuse {
    const char *sandbox_id;
    struct identity identity;
    struct rpc_server *bootstrap;
    struct fingerprint manager; /* the one caller over TCP */
    uv_timer_t closing;
    struct fingerprint client; /* written once, before `blown` */
    atomic_bool blown;
};

/* Makes the guest's key, and serves Bootstrap at the gRPC target `listen`: over mutual TLS, unless `secret`
 * is NULL. */
int fuse_arm(struct fuse *fuse, const char *sandbox_id, const char *listen, const struct secret *secret,
             uv_loop_t *loop, struct rpc_loop *rpc, struct error *err);
/* From any thread. Until the fuse has blown, it admits nobody. */
bool fuse_admits(const struct fuse *fuse, const char *certificate);
