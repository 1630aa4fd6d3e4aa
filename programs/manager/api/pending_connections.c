#include "programs/manager/api/pending_connections.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/memory.h"

enum {
    PREFACE_SIZE = 24 + 9, /* a fixed text, and the head of a SETTINGS frame */
    LOOK_AGAIN_MS = 20,
};

struct connection {
    struct pending_connections *pending;
    int fd;
    uint64_t came_at;
    uv_poll_t poll;
    uv_timer_t timer;
    unsigned handles;
    LIST_ENTRY(connection) link;
};

/* How much it has sent, as far as that matters; or -1 when it has left. */
static ssize_t peek(int fd)
{
    char preface[PREFACE_SIZE];
    ssize_t length = recv(fd, preface, sizeof preface, MSG_PEEK);
    return length > 0 ? length : length < 0 && errno == EAGAIN ? 0 : -1;
}

static void handle_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    if (!--connection->handles)
        free(connection);
}

static void admit_or_reject(struct connection *connection, bool admitted)
{
    LIST_REMOVE(connection, link);
    uv_close((uv_handle_t *)&connection->poll, handle_closed);
    uv_close((uv_handle_t *)&connection->timer, handle_closed);
    if (admitted)
        connection->pending->admit(connection->pending, connection->fd);
    else
        close(connection->fd);
}

static void look(uv_timer_t *timer)
{
    struct connection *connection = timer->data;
    ssize_t length = peek(connection->fd);
    if (length < 0 || length == PREFACE_SIZE ||
        uv_now(timer->loop) - connection->came_at >= connection->pending->timeout_ms) {
        admit_or_reject(connection, length == PREFACE_SIZE);
        return;
    }
    uv_poll_stop(&connection->poll); /* a part stays readable */
    uv_timer_start(timer, look, LOOK_AGAIN_MS, 0);
}

static void spoke(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    look(&((struct connection *)poll->data)->timer);
}

void pending_connections_add(struct pending_connections *pending, int fd)
{
    if (peek(fd) == PREFACE_SIZE) {
        pending->admit(pending, fd);
        return;
    }
    struct connection *connection = xmalloc(sizeof *connection);
    *connection =
        (struct connection){.pending = pending, .fd = fd, .came_at = uv_now(pending->loop), .handles = 2};
    LIST_INSERT_HEAD(&pending->connections, connection, link);
    uv_timer_init(pending->loop, &connection->timer);
    uv_poll_init(pending->loop, &connection->poll, fd);
    connection->poll.data = connection->timer.data = connection;
    uv_timer_start(&connection->timer, look, pending->timeout_ms, 0);
    uv_poll_start(&connection->poll, UV_READABLE, spoke);
}

void pending_connections_clear(struct pending_connections *pending, uint64_t silent_ms)
{
    for (struct connection *connection = LIST_FIRST(&pending->connections), *next = NULL; connection;
         connection = next) {
        next = LIST_NEXT(connection, link);
        if (uv_now(pending->loop) - connection->came_at >= silent_ms)
            admit_or_reject(connection, false);
    }
}
