#include "programs/guest/commands/pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/memory.h"

enum {
    READ_SIZE = 256 << 10,
    MUCH_OUTPUT = 512 << 10,
    LARGE_PIPE = 1 << 20,
    REST_MS = 2,
};

/* The start of a watch, an outlet and an inlet. */
struct end {
    uv_poll_t poll;
    int fd;
};

static void end_open(struct end *end, uv_loop_t *loop, int fd)
{
    end->fd = fd;
    if (uv_poll_init(loop, &end->poll, fd) < 0) /* only for a descriptor that cannot be polled */
        abort();
}

static void end_free(uv_handle_t *handle)
{
    free(handle);
}

static void end_close(struct end *end)
{
    uv_close((uv_handle_t *)&end->poll, end_free);
    close(end->fd);
}

struct watch {
    struct end end;
    void (*readable)(void *context);
    void *context;
};

static void watch_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    const struct watch *watch = (struct watch *)poll;
    watch->readable(watch->context);
}

struct watch *watch_open(uv_loop_t *loop, int fd, void (*readable)(void *context), void *context)
{
    struct watch *watch = xmalloc(sizeof *watch);
    *watch = (struct watch){.readable = readable, .context = context};
    end_open(&watch->end, loop, fd);
    uv_poll_start(&watch->end.poll, UV_READABLE, watch_ready);
    return watch;
}

void watch_close(struct watch *watch)
{
    uv_close((uv_handle_t *)&watch->end.poll, end_free);
}

struct outlet {
    struct end end;
    void (*deliver)(void *context, void *data, size_t size); /* NULL at first, and once closed */
    void *context;
    bool is_terminal;
    bool at_end;
    bool paused;
    size_t total;
    uv_timer_t *rest; /* once there has been much output */
};

/* Returns how much it read. */
static ssize_t outlet_read(struct outlet *outlet)
{
    static char buffer[READ_SIZE];
    ssize_t length = read(outlet->end.fd, buffer, sizeof buffer);
    if (length > 0 && outlet->deliver)
        outlet->deliver(outlet->context, buffer, (size_t)length);
    outlet->at_end = length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR);
    return length;
}

static void outlet_ready(uv_poll_t *poll, int status, int events);

static void outlet_update(struct outlet *outlet)
{
    bool reads =
        !outlet->at_end && !outlet->paused && !(outlet->rest && uv_is_active((uv_handle_t *)outlet->rest));
    if (reads && !uv_is_active((uv_handle_t *)&outlet->end.poll))
        uv_poll_start(&outlet->end.poll, UV_READABLE, outlet_ready);
    else if (!reads)
        uv_poll_stop(&outlet->end.poll);
}

static void outlet_rested(uv_timer_t *timer)
{
    outlet_update(timer->data);
}

/* Most programs write a few kilobytes at a time, and a message for each write would cost more than the
 * program. So once there has been much output, a larger pipe is left to fill for a moment. */
static void outlet_rest(struct outlet *outlet)
{
    if (!outlet->rest) {
        fcntl(outlet->end.fd, F_SETPIPE_SZ, LARGE_PIPE);
        outlet->rest = xmalloc(sizeof *outlet->rest);
        uv_timer_init(outlet->end.poll.loop, outlet->rest);
        outlet->rest->data = outlet;
    }
    uv_timer_start(outlet->rest, outlet_rested, REST_MS, 0);
}

static void outlet_free(struct outlet *outlet)
{
    if (outlet->rest)
        uv_close((uv_handle_t *)outlet->rest, end_free);
    end_close(&outlet->end);
}

static void outlet_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct outlet *outlet = (struct outlet *)poll;
    ssize_t length = outlet_read(outlet);
    outlet->total += length > 0 ? (size_t)length : 0;
    if (outlet->total > MUCH_OUTPUT && length < READ_SIZE && !outlet->is_terminal)
        outlet_rest(outlet);
    if (outlet->at_end && !outlet->deliver)
        outlet_free(outlet);
    else
        outlet_update(outlet);
}

struct outlet *outlet_open(uv_loop_t *loop, int fd, bool is_terminal)
{
    struct outlet *outlet = xmalloc(sizeof *outlet);
    *outlet = (struct outlet){.is_terminal = is_terminal};
    end_open(&outlet->end, loop, fd);
    outlet_pause(outlet, false);
    return outlet;
}

void outlet_listen(struct outlet *outlet, void (*deliver)(void *context, void *data, size_t size),
                   void *context)
{
    if (!outlet)
        return;
    outlet->deliver = deliver;
    outlet->context = context;
}

void outlet_pause(struct outlet *outlet, bool paused)
{
    if (!outlet)
        return;
    outlet->paused = paused;
    outlet_update(outlet);
}

void outlet_close(struct outlet *outlet)
{
    if (!outlet)
        return;
    /* Counted first: a child in the background could keep the pipe full for ever. */
    int left = outlet->is_terminal ? 256 << 10 : 0; /* more than a terminal holds */
    if (!outlet->at_end && !outlet->is_terminal)
        ioctl(outlet->end.fd, FIONREAD, &left);
    for (ssize_t length = 0; left > 0 && (length = outlet_read(outlet)) > 0;)
        left -= (int)length;

    outlet->deliver = NULL;
    if (outlet->at_end || outlet->is_terminal)
        outlet_free(outlet);
    else
        outlet_pause(outlet, false);
}

struct inlet {
    struct end end;
    void (*written)(void *context);
    void *context;
    const char *data;
    size_t size;
};

struct inlet *inlet_open(uv_loop_t *loop, int fd, void (*written)(void *context), void *context)
{
    struct inlet *inlet = xmalloc(sizeof *inlet);
    *inlet = (struct inlet){.written = written, .context = context};
    end_open(&inlet->end, loop, fd);
    return inlet;
}

static void inlet_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct inlet *inlet = (struct inlet *)poll;
    uv_poll_stop(poll);
    inlet_write(inlet, inlet->data, inlet->size);
}

void inlet_write(struct inlet *inlet, const void *data, size_t size)
{
    ssize_t length = size ? write(inlet->end.fd, data, size) : 0;
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        length = 0;
    if (length < 0 || (size_t)length == size) {
        inlet->written(inlet->context);
        return;
    }
    inlet->data = (const char *)data + length;
    inlet->size = size - (size_t)length;
    uv_poll_start(&inlet->end.poll, UV_WRITABLE, inlet_ready);
}

void inlet_close(struct inlet *inlet)
{
    if (inlet)
        end_close(&inlet->end);
}
