/* Whatever a client sends after TLS, each call that reaches a handler is finished once, and nothing is left
 * when the connection closes. */
#include "lib/rpc_server/http2.h"

#include <assert.h>
#include <sys/param.h>

#include "lib/io/deferred.h"
#include "lib/rpc/call.h"
#include "tests/fuzz/target.h"

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"

static size_t open_calls;
static struct http2 *http2;
static bool is_busy; /* as lib/rpc_server/server.c has it */

static void serve_at_once(struct rpc_call *call, const void *request, void *context)
{
    (void)context;
    rpc_call_fail(call, RPC_NOT_FOUND, "%s", ((const PROTO(PingRequest) *)request)->sandbox_id);
}

static void echo(void *call, const void *message)
{
    const PROTO(ExecRequest) *request = message;
    PROTO(ExecResponse) response = PROTO_INIT(EXEC_RESPONSE);
    if (!request) {
        rpc_call_reply(call, &response);
        open_calls--;
        return;
    }
    if (request->request_case == WARMCELL__V1__EXEC_REQUEST__REQUEST_STDIN) {
        response.event_case = WARMCELL__V1__EXEC_RESPONSE__EVENT_STDOUT;
        response.stdout = request->stdin;
    }
    rpc_call_send(call, &response);
    rpc_call_receive(call);
}

static void serve_stream(struct rpc_call *call, const void *request, void *context)
{
    (void)context;
    open_calls++;
    rpc_call_listen(call, &(struct rpc_call_events){.received = echo}, call);
    echo(call, request);
}

static void greeted(void *context)
{
    (void)context;
}

static void call_began(void *context, struct call_stream *stream, const char *path)
{
    static const struct rpc_route routes[] = {{&RPC_PING, serve_at_once}, {&RPC_EXEC, serve_stream}, {0}};
    static const struct rpc_service service = {.routes = routes, .largest_request = 256};
    (void)context;
    rpc_serve(&service, stream, path);
}

static bool send_some(void)
{
    struct buffer output = {0};
    is_busy = true;
    int status = http2_send(http2, &output, 64);
    is_busy = false;
    buffer_clear(&output);
    return status >= 0;
}

static void output_waits(void *context, bool is_urgent)
{
    (void)context;
    if (is_urgent && !is_busy)
        send_some();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct http2_events events = {greeted, call_began, output_waits};
    static uv_loop_t loop;
    if (!loop.data && uv_loop_init(&loop) == 0)
        deferred_open(loop.data = &loop);

    http2 = http2_new(&loop, &events, NULL);
    bool goes_on = http2_receive(http2, (const uint8_t *)PREFACE, sizeof PREFACE - 1);
    for (size_t piece = 1 + size % 64, done = 0; goes_on && done < size; done += piece) {
        is_busy = true;
        goes_on = http2_receive(http2, data + done, MIN(piece, size - done));
        is_busy = false;
        deferred_run();
        goes_on = goes_on && send_some();
    }
    is_busy = true;
    http2_free(http2);
    uv_run(&loop, UV_RUN_NOWAIT);
    assert(!open_calls);
    return 0;
}
