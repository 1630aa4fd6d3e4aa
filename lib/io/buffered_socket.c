#include "lib/io/buffered_socket.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct buffered_socket {
    uv_poll_t poll;
    int fd; /* -1 once it is closed */
    const struct buffered_socket_events *events;
    void *context;
    struct buffer queue;
    int watched;
    bool paused;
    bool blocked; /* a write has left something in the queue */
    bool failed;
};

static void ready(uv_poll_t *poll, int status, int events);

static void update_watch(struct buffered_socket *self)
{
    int wanted = (self->paused ? 0 : UV_READABLE) | (self->blocked ? UV_WRITABLE : 0);
    if (wanted != self->watched)
        uv_poll_start(&self->poll, self->watched = wanted, ready);
}

/* A failure leaves the socket blocked, so that the loop comes back to report it. */
static void write_queue(struct buffered_socket *self)
{
    ssize_t length = write(self->fd, buffer_data(&self->queue), buffer_size(&self->queue));
    if (length > 0)
        buffer_drop(&self->queue, (size_t)length);
    self->failed |= length < 0 && errno != EAGAIN && errno != EINTR;
    self->blocked = buffer_size(&self->queue);
    update_watch(self);
}

/* False at the end. */
static bool read_some(struct buffered_socket *self)
{
    static uint8_t bytes[256 << 10];
    ssize_t length = read(self->fd, bytes, sizeof bytes);
    if (length <= 0)
        return length < 0 && (errno == EAGAIN || errno == EINTR);
    self->events->received(self->context, bytes, (size_t)length);
    if (self->queue.sensitive)
        explicit_bzero(bytes, (size_t)length);
    return true;
}

static void ready(uv_poll_t *poll, int status, int events)
{
    struct buffered_socket *self = poll->data;
    bool alive = status == 0 && (!(events & UV_READABLE) || read_some(self));
    if (alive && self->fd >= 0 && self->blocked && (events & UV_WRITABLE)) {
        write_queue(self);
        if (!self->blocked && self->events->drained)
            self->events->drained(self->context);
    }
    if (self->fd >= 0 && (!alive || self->failed)) {
        uv_poll_stop(poll);
        self->events->ended(self->context);
    }
}

struct buffered_socket *buffered_socket_open(uv_loop_t *loop, int fd, bool sensitive,
                                             const struct buffered_socket_events *events, void *context)
{
    autofree struct buffered_socket *self = xmalloc(sizeof *self);
    *self = (struct buffered_socket){
        .fd = fd, .events = events, .context = context, .queue.sensitive = sensitive};
    if (uv_poll_init(loop, &self->poll, fd) < 0) {
        close(fd);
        return NULL;
    }
    self->poll.data = self;
    update_watch(self);
    return TAKE(self);
}

struct buffer *buffered_socket_queue(struct buffered_socket *socket)
{
    return &socket->queue;
}

void buffered_socket_flush(struct buffered_socket *socket)
{
    if (!socket->blocked && buffer_size(&socket->queue))
        write_queue(socket);
}

void buffered_socket_pause(struct buffered_socket *socket, bool paused)
{
    socket->paused = paused;
    update_watch(socket);
}

static void free_socket(uv_handle_t *poll)
{
    free(poll->data);
}

void buffered_socket_close(struct buffered_socket *socket)
{
    uv_close((uv_handle_t *)&socket->poll, free_socket);
    close_at(&socket->fd);
    buffer_clear(&socket->queue);
}
