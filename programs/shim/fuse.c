#include "programs/shim/fuse.h"

#include <string.h>

enum {
    LARGEST_REQUEST = 2 * MAX_CERTIFICATE_SIZE,
    GREETING_MS = 20000,
    REPLY_GRACE_MS = 200,
};

#define HAS_BLOWN "the fuse has blown"

static bool refuses(struct rpc_call *call, const struct fuse *fuse, const char *sandbox_id)
{
    if (fuse->has_blown)
        rpc_call_fail(call, RPC_FAILED_PRECONDITION, HAS_BLOWN);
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
    certificate_fingerprint(fuse->certificate, &own);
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

static void cut_connections(uv_timer_t *timer)
{
    struct fuse *fuse = timer->data;
    rpc_server_stop(TAKE(fuse->bootstrap));
    tls_server_free(TAKE(fuse->manager_tls));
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
    fuse->has_blown = true;

    PROTO(InitializeTLSResponse) response = PROTO_INIT(INITIALIZE_TLSRESPONSE);
    response.sandbox_certificate = fuse->certificate;
    rpc_call_reply(call, &response);

    /* The listener closes now. Connections that do not close by themselves are cut once the reply has left.
     */
    rpc_server_drain(fuse->bootstrap);
    uv_timer_start(&fuse->closing, cut_connections, REPLY_GRACE_MS, 0);
    fuse->blown(fuse->context);
}

/* Only the guest can try a connection from inside. */
static void manager_called(void *context, struct call_stream *stream, const char *path)
{
    const struct fuse *fuse = context;
    if (strcmp(path, RPC_PROBE.path) != 0)
        rpc_serve(&fuse->service, stream, path);
    else if (fuse->has_blown)
        stream->ops->finish(stream, RPC_FAILED_PRECONDITION, NULL, HAS_BLOWN);
    else
        relay_call(fuse->relay, stream, path);
}

static int make_key(struct fuse *fuse, struct error *err)
{
    struct identity identity = {0};
    if (identity_generate(&identity, SANDBOX_SERVER_NAME, err) == 0)
        fuse->client_tls = tls_server_pinned(&identity, &fuse->client, err);
    fuse->certificate = TAKE(identity.certificate);
    identity_clear(&identity);
    return fuse->client_tls ? 0 : error_result(err);
}

int fuse_arm(struct fuse *fuse, uv_loop_t *loop, int listener, const struct secret *secret, struct error *err)
{
    static const struct rpc_route routes[] = {
        {&RPC_PING, serve_ping}, {&RPC_INITIALIZE_TLS, serve_initialize_tls}, {&RPC_WATCH, serve_watch}, {0}};
    uv_timer_init(loop, &fuse->closing);
    fuse->closing.data = fuse;
    identity_ignore_system_config();
    if (make_key(fuse, err) < 0 ||
        (secret && !(fuse->manager_tls = tls_server_pinned(&secret->identity, &fuse->manager, err))))
        return error_result(err);
    if (secret)
        fuse->manager = secret->manager;

    fuse->service =
        (struct rpc_service){.routes = routes, .context = fuse, .largest_request = LARGEST_REQUEST};
    const struct rpc_server_setup setup = {.loop = loop,
                                           .tls = fuse->manager_tls,
                                           .greeting_ms = GREETING_MS,
                                           .take = manager_called,
                                           .context = fuse};
    fuse->bootstrap = rpc_server_start(&setup, listener);
    return 0;
}
