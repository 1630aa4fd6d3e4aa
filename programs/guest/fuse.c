#include "programs/guest/fuse.h"

#include <string.h>

#include "programs/guest/probe.h"

enum {
    LARGEST_REQUEST = 2 * MAX_CERTIFICATE_SIZE,
    REPLY_GRACE_MS = 200,
};

bool fuse_admits(const struct fuse *fuse, const char *certificate)
{
    return atomic_load(&fuse->blown) && certificate_matches(certificate, &fuse->client);
}

static bool admits_manager(void *context, const char *certificate)
{
    return certificate_matches(certificate, &((const struct fuse *)context)->manager);
}

static bool refuses(struct rpc_call *call, const struct fuse *fuse, const char *sandbox_id)
{
    if (atomic_load(&fuse->blown))
        rpc_call_fail(call, RPC_FAILED_PRECONDITION, "the fuse has blown");
    else if (strcmp(sandbox_id, fuse->sandbox_id) != 0)
        rpc_call_fail(call, RPC_NOT_FOUND, "this is another sandbox");
    else
        return false;
    return true;
}

static void serve_ping(struct rpc_call *call, const void *request, void *context)
{
    const struct fuse *fuse = context;
    if (refuses(call, fuse, ((const PROTO(PingRequest) *)request)->sandbox_id))
        return;
    struct fingerprint own = {{0}};
    certificate_fingerprint(fuse->identity.certificate, &own);
    PROTO(PingResponse) response = PROTO_INIT(PING_RESPONSE);
    response.certificate_sha256 = (ProtobufCBinaryData){sizeof own.sha256, own.sha256};
    rpc_call_reply(call, &response);
}

static void watcher_left(void *call)
{
    rpc_call_fail(call, RPC_CANCELLED, "the caller left");
}

static void serve_watch(struct rpc_call *call, const void *request, void *context)
{
    if (!refuses(call, context, ((const PROTO(WatchRequest) *)request)->sandbox_id))
        rpc_call_listen(call, &(struct rpc_call_events){.cancelled = watcher_left}, call);
}

static void serve_probe(struct rpc_call *call, const void *message, void *context)
{
    const struct fuse *fuse = context;
    const PROTO(ProbeRequest) *request = message;
    if (!refuses(call, fuse, request->sandbox_id))
        probe_start(fuse->closing.loop, call, request);
}

static void cut_connections(uv_timer_t *timer)
{
    struct fuse *fuse = timer->data;
    rpc_server_stop(TAKE(fuse->bootstrap));
}

/* Calls are served one at a time, on the loop, so only one can find the fuse whole. */
static void serve_initialize_tls(struct rpc_call *call, const void *message, void *context)
{
    struct fuse *fuse = context;
    const PROTO(InitializeTLSRequest) *request = message;
    if (refuses(call, fuse, request->sandbox_id))
        return;
    if (!certificate_fingerprint(request->client_certificate, &fuse->client)) {
        rpc_call_fail(call, RPC_INVALID_ARGUMENT,
                      "client_certificate is not a PEM certificate with a P-256 key");
        return;
    }
    atomic_store(&fuse->blown, true);

    PROTO(InitializeTLSResponse) response = PROTO_INIT(INITIALIZE_TLSRESPONSE);
    response.sandbox_certificate = fuse->identity.certificate;
    rpc_call_reply(call, &response);

    /* The listener closes now. Connections that do not close by themselves are cut once the reply has left.
     */
    rpc_server_drain(fuse->bootstrap);
    uv_timer_start(&fuse->closing, cut_connections, REPLY_GRACE_MS, 0);
}

int fuse_arm(struct fuse *fuse, const char *sandbox_id, const char *listen, const struct secret *secret,
             uv_loop_t *loop, struct rpc_loop *rpc, struct error *err)
{
    static const struct rpc_route routes[] = {{&RPC_PING, serve_ping},
                                              {&RPC_INITIALIZE_TLS, serve_initialize_tls},
                                              {&RPC_WATCH, serve_watch},
                                              {&RPC_PROBE, serve_probe},
                                              {0}};
    fuse->sandbox_id = sandbox_id;
    uv_timer_init(loop, &fuse->closing);
    fuse->closing.data = fuse;
    if (identity_generate(&fuse->identity, SANDBOX_SERVER_NAME, err) < 0)
        return error_result(err);

    if (secret)
        fuse->manager = secret->manager;
    const struct rpc_server_setup setup = {.routes = routes,
                                           .context = fuse,
                                           .largest_request = LARGEST_REQUEST,
                                           .listen = listen,
                                           .identity = secret ? &secret->identity : NULL,
                                           .admits = admits_manager};
    fuse->bootstrap = rpc_server_start(rpc, &setup, err);
    return fuse->bootstrap ? 0 : error_result(err);
}
