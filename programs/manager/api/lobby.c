#include "programs/manager/api/lobby.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/memory.h"

enum {
    PREFACE_SIZE = 24 + 9, /* a fixed text, and the head of a SETTINGS frame */
    LOOK_AGAIN_MS = 20,
};

struct visitor {
    struct lobby *lobby;
    int fd;
    uint64_t came_at;
    uv_poll_t poll;
    uv_timer_t timer;
    unsigned handles;
    LIST_ENTRY(visitor) link;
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
    struct visitor *visitor = handle->data;
    if (!--visitor->handles)
        free(visitor);
}

static void see_off(struct visitor *visitor, bool admitted)
{
    LIST_REMOVE(visitor, link);
    uv_close((uv_handle_t *)&visitor->poll, handle_closed);
    uv_close((uv_handle_t *)&visitor->timer, handle_closed);
    if (admitted)
        visitor->lobby->admit(visitor->lobby, visitor->fd);
    else
        close(visitor->fd);
}

static void look(uv_timer_t *timer)
{
    struct visitor *visitor = timer->data;
    ssize_t length = peek(visitor->fd);
    if (length < 0 || length == PREFACE_SIZE ||
        uv_now(timer->loop) - visitor->came_at >= visitor->lobby->patience_ms) {
        see_off(visitor, length == PREFACE_SIZE);
        return;
    }
    uv_poll_stop(&visitor->poll); /* a part stays readable */
    uv_timer_start(timer, look, LOOK_AGAIN_MS, 0);
}

static void spoke(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    look(&((struct visitor *)poll->data)->timer);
}

void lobby_enter(struct lobby *lobby, int fd)
{
    if (peek(fd) == PREFACE_SIZE) {
        lobby->admit(lobby, fd);
        return;
    }
    struct visitor *visitor = xmalloc(sizeof *visitor);
    *visitor = (struct visitor){.lobby = lobby, .fd = fd, .came_at = uv_now(lobby->loop), .handles = 2};
    LIST_INSERT_HEAD(&lobby->visitors, visitor, link);
    uv_timer_init(lobby->loop, &visitor->timer);
    uv_poll_init(lobby->loop, &visitor->poll, fd);
    visitor->poll.data = visitor->timer.data = visitor;
    uv_timer_start(&visitor->timer, look, lobby->patience_ms, 0);
    uv_poll_start(&visitor->poll, UV_READABLE, spoke);
}

void lobby_clear(struct lobby *lobby, uint64_t silent_ms)
{
    for (struct visitor *visitor = LIST_FIRST(&lobby->visitors), *next = NULL; visitor; visitor = next) {
        next = LIST_NEXT(visitor, link);
        if (uv_now(lobby->loop) - visitor->came_at >= silent_ms)
            see_off(visitor, false);
    }
}
