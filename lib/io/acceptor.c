#include "lib/io/acceptor.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/log.h"

enum {
    PAUSE_MS = 100
};

struct acceptor {
    int fd;
    uv_poll_t poll;
    uv_timer_t pause;
    const struct acceptor_events *events;
    void *context;
    bool failing;
    unsigned handles;
};

static void readable(uv_poll_t *poll, int status, int events);

static void resume(uv_timer_t *timer)
{
    uv_poll_start(&((struct acceptor *)timer->data)->poll, UV_READABLE, readable);
}

void acceptor_rest(struct acceptor *acceptor)
{
    uv_poll_stop(&acceptor->poll);
    uv_timer_start(&acceptor->pause, resume, PAUSE_MS, 0);
}

static void readable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct acceptor *acceptor = poll->data;
    int fd = accept4(acceptor->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0) {
        acceptor->failing = false;
        acceptor->events->accepted(acceptor->context, fd);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        if (!acceptor->failing)
            log_warning("cannot accept a connection: %m");
        acceptor->failing = true;
        acceptor_rest(acceptor); /* or the loop would spin */
        if (acceptor->events->crowded)
            acceptor->events->crowded(acceptor->context);
    }
}

struct acceptor *acceptor_open(uv_loop_t *loop, int fd, const struct acceptor_events *events, void *context)
{
    struct acceptor *acceptor = xmalloc(sizeof *acceptor);
    *acceptor = (struct acceptor){.fd = fd, .events = events, .context = context, .handles = 2};
    uv_timer_init(loop, &acceptor->pause);
    uv_poll_init(loop, &acceptor->poll, fd);
    acceptor->poll.data = acceptor->pause.data = acceptor;
    resume(&acceptor->pause);
    return acceptor;
}

static void handle_closed(uv_handle_t *handle)
{
    struct acceptor *acceptor = handle->data;
    if (!--acceptor->handles)
        free(acceptor);
}

void acceptor_close(struct acceptor *acceptor)
{
    if (!acceptor)
        return;
    uv_close((uv_handle_t *)&acceptor->poll, handle_closed);
    uv_close((uv_handle_t *)&acceptor->pause, handle_closed);
    close(acceptor->fd);
}
