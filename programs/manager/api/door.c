#include "programs/manager/api/door.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/log.h"

enum {
    PAUSE_MS = 100
};

struct door {
    int fd;
    uv_poll_t poll;
    uv_timer_t pause;
    const struct door_events *events;
    void *context;
    bool failing;
    unsigned handles;
};

static void knocked(uv_poll_t *poll, int status, int events);

static void resume(uv_timer_t *timer)
{
    uv_poll_start(&((struct door *)timer->data)->poll, UV_READABLE, knocked);
}

static void knocked(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct door *door = poll->data;
    /* The accept4() of lib/rpc/server.c would hide the failure. */
    int fd = (int)syscall(SYS_accept4, door->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0) {
        door->failing = false;
        door->events->entered(door->context, fd);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        if (!door->failing)
            log_warning("cannot accept a connection: %m");
        door->failing = true;
        uv_poll_stop(poll); /* or the loop would spin */
        uv_timer_start(&door->pause, resume, PAUSE_MS, 0);
        if (door->events->crowded)
            door->events->crowded(door->context);
    }
}

struct door *door_open(uv_loop_t *loop, int fd, const struct door_events *events, void *context)
{
    struct door *door = xmalloc(sizeof *door);
    *door = (struct door){.fd = fd, .events = events, .context = context, .handles = 2};
    uv_timer_init(loop, &door->pause);
    uv_poll_init(loop, &door->poll, fd);
    door->poll.data = door->pause.data = door;
    resume(&door->pause);
    return door;
}

static void handle_closed(uv_handle_t *handle)
{
    struct door *door = handle->data;
    if (!--door->handles)
        free(door);
}

void door_close(struct door *door)
{
    if (!door)
        return;
    uv_close((uv_handle_t *)&door->poll, handle_closed);
    uv_close((uv_handle_t *)&door->pause, handle_closed);
    close(door->fd);
}
