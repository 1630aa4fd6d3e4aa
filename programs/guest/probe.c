#include "programs/guest/probe.h"

#include <stdint.h>

#include "programs/guest/guest.h"

enum {
    TIMEOUT_MS = 1500 /* a lost SYN is sent again after 1 s */
};

struct probe {
    struct rpc_call *call; /* NULL once it is finished */
    uv_tcp_t socket;
    uv_connect_t connect;
    uv_timer_t timer;
};

static void timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

static void socket_closed(uv_handle_t *socket)
{
    uv_close((uv_handle_t *)&((struct probe *)socket->data)->timer, timer_closed);
}

/* Any other failure, such as a lack of descriptors, says nothing about the network. */
static bool is_networks_answer(int status)
{
    return status == 0 || status == UV_ETIMEDOUT || status == UV_ECONNREFUSED || status == UV_EHOSTUNREACH ||
           status == UV_ENETUNREACH || status == UV_EPERM || status == UV_EACCES;
}

static void finish(struct probe *probe, int status)
{
    struct rpc_call *call = TAKE(probe->call);
    if (!call)
        return;
    PROTO(ProbeResponse) response = PROTO_INIT(PROBE_RESPONSE);
    response.connected = status == 0;
    response.detail = (char *)(status == 0 ? "connected" : uv_strerror(status));
    if (is_networks_answer(status))
        rpc_call_reply(call, &response);
    else
        rpc_call_fail(call, RPC_INTERNAL, "cannot try a connection: %s", response.detail);
    uv_close((uv_handle_t *)&probe->socket, socket_closed);
}

static void connected(uv_connect_t *connect, int status)
{
    finish(connect->handle->data, status);
}

static void timed_out(uv_timer_t *timer)
{
    finish(timer->data, UV_ETIMEDOUT);
}

void serve_probe(struct rpc_call *call, const void *message, void *context)
{
    struct guest *guest = context;
    uv_loop_t *loop = &guest->loop;
    const PROTO(ProbeRequest) *request = message;
    if (strcmp(request->sandbox_id, guest->settings->id) != 0) {
        rpc_call_fail(call, RPC_NOT_FOUND, "this is another sandbox");
        return;
    }
    union {
        struct sockaddr any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    } peer;
    if (!request->port || request->port > UINT16_MAX ||
        (uv_ip4_addr(request->address, (int)request->port, &peer.four) < 0 &&
         uv_ip6_addr(request->address, (int)request->port, &peer.six) < 0)) {
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "a probe needs a numeric address, and a port");
        return;
    }

    struct probe *probe = xcalloc(1, sizeof *probe);
    probe->call = call;
    uv_tcp_init(loop, &probe->socket);
    uv_timer_init(loop, &probe->timer);
    probe->socket.data = probe->timer.data = probe;
    uv_timer_start(&probe->timer, timed_out, TIMEOUT_MS, 0);
    int status = uv_tcp_connect(&probe->connect, &probe->socket, &peer.any, connected);
    if (status < 0)
        finish(probe, status);
}
