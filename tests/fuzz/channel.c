/* Whatever a guest sends, in whatever pieces, the shim's relay finishes each call once, and holds no more of
 * it than it gave credit for. An input is steps: a byte for the kind, one for the size, then that many bytes.
 */
#include <assert.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/io/deferred.h"
#include "programs/shim/relay.h"
#include "tests/fuzz/target.h"

enum {
    STEP_GUEST_SENDS,
    STEP_GUEST_SENDS_ZEROS, /* a kibibyte for each byte of the step */
    STEP_CALL,
    STEP_CLIENT_SENDS,
    STEP_CLIENT_READS,
    STEP_CLIENT_LEAVES,
    STEP_TIME_PASSES,
    STEP_KINDS,
};

struct client {
    struct call_stream stream;
    bool is_open;
    size_t unconsumed;
};

static uv_loop_t loop;
static struct relay *relay;
static struct client clients[4];
static bool greeted;

static void flush(struct call_stream *stream)
{
    assert(((struct client *)stream)->is_open && buffer_size(&stream->output) <= 1 << 20);
}

static void consumed(struct call_stream *stream, size_t size)
{
    struct client *client = (struct client *)stream;
    assert(client->is_open && size <= client->unconsumed);
    client->unconsumed -= size;
}

static void finish(struct call_stream *stream, enum rpc_code code, const char *reason, const char *text)
{
    assert(!reason || rpc_is_reason(reason));
    struct client *client = (struct client *)stream;
    assert(client->is_open && code <= 16 && text_is_printable(text) && strlen(text) <= CALL_LONGEST_STATUS);
    client->is_open = false;
    buffer_clear(&stream->output);
}

static void guest_greeted(void *context)
{
    (void)context;
    assert(!greeted);
    greeted = true;
}

static void ignore(void *context)
{
    (void)context;
}

static void guest_idle(void *context, uint64_t wake_ms)
{
    (void)context, (void)wake_ms;
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        assert(!clients[i].is_open || buffer_size(&clients[i].stream.output));
}

static void congested(void *context, bool is_congested)
{
    (void)context, (void)is_congested;
}

static void ended(void *context, const char *fault)
{
    (void)context;
    relay_close(TAKE(relay), fault ? fault : "ended");
}

static void client_step(uint8_t kind, const uint8_t *data, size_t size)
{
    static const struct call_stream_ops ops = {flush, consumed, finish};
    struct client *client = &clients[size ? data[0] % ARRAY_SIZE(clients) : 0];
    struct call_stream *stream = &client->stream;
    if (kind == STEP_CALL && !client->is_open) {
        *client =
            (struct client){.stream = {.ops = &ops, .command_timeout = (int64_t)(size % 2)}, .is_open = true};
        relay_call(relay, stream, "/a");
    } else if (kind == STEP_CLIENT_SENDS && client->is_open) {
        client->unconsumed += size;
        stream->events->data(stream->context, data, size);
    } else if (kind == STEP_CLIENT_READS && client->is_open) {
        size_t held = buffer_size(&stream->output);
        buffer_drop(&stream->output, held);
        stream->events->sent(stream->context, held);
    } else if (kind == STEP_CLIENT_LEAVES && client->is_open) {
        stream->events->cancelled(stream->context);
    }
}

static void take_step(int guest, uint8_t kind, const uint8_t *data, size_t size)
{
    static uint8_t zeros[UINT8_MAX << 10];
    if (kind == STEP_GUEST_SENDS)
        (void)!write(guest, data, size);
    else if (kind == STEP_GUEST_SENDS_ZEROS)
        (void)!write(guest, zeros, size << 10);
    else if (kind == STEP_TIME_PASSES)
        relay_fail_overdue(relay, clock_now() + SECOND, "overdue");
    else
        client_step(kind, data, size);
    uv_run(&loop, UV_RUN_NOWAIT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct relay_events events = {guest_greeted, ignore,    ignore, guest_idle,
                                               ignore,        congested, ended};
    if (!loop.data && uv_loop_init(&loop) == 0) {
        deferred_open(loop.data = &loop);
        signal(SIGPIPE, SIG_IGN);
    }
    int ends[2];
    int made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends);
    assert(made == 0);
    greeted = false;
    relay = relay_open(&loop, ends[0], &events, NULL);
    while (relay && size >= 2) {
        size_t length = MIN(data[1], size - 2);
        take_step(ends[1], data[0] % STEP_KINDS, data + 2, length);
        data += 2 + length;
        size -= 2 + length;
    }
    close(ends[1]);
    while (relay)
        uv_run(&loop, UV_RUN_ONCE);
    uv_run(&loop, UV_RUN_NOWAIT);
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        assert(!clients[i].is_open);
    return 0;
}
