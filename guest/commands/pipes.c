#include "guest/commands/pipes.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "guest/settings.h"

int pipe_for_command(int *read_end, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *read_end = ends[0];
    *write_end = ends[1];
    return fchown(ends[0], COMMAND_UID, COMMAND_UID);
}

/* The start of both an outlet and an inlet. */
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

struct outlet {
    struct end end;
    void (*deliver)(void *context, void *data, size_t size); /* NULL once closed */
    void *context;
    bool at_end;
};

/* Returns how much it read. */
static ssize_t outlet_read(struct outlet *outlet)
{
    static char buffer[256 << 10];
    ssize_t length = read(outlet->end.fd, buffer, sizeof buffer);
    if (length > 0 && outlet->deliver)
        outlet->deliver(outlet->context, buffer, (size_t)length);
    outlet->at_end = length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR);
    return length;
}

static void outlet_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct outlet *outlet = (struct outlet *)poll;
    outlet_read(outlet);
    if (outlet->at_end && outlet->deliver)
        uv_poll_stop(poll);
    else if (outlet->at_end)
        end_close(&outlet->end);
}

struct outlet *outlet_open(uv_loop_t *loop, int fd, void (*deliver)(void *context, void *data, size_t size),
                           void *context)
{
    struct outlet *outlet = xmalloc(sizeof *outlet);
    *outlet = (struct outlet){.deliver = deliver, .context = context};
    end_open(&outlet->end, loop, fd);
    outlet_pause(outlet, false);
    return outlet;
}

void outlet_pause(struct outlet *outlet, bool paused)
{
    if (!outlet || outlet->at_end || paused != (bool)uv_is_active((uv_handle_t *)&outlet->end.poll))
        return;
    if (paused)
        uv_poll_stop(&outlet->end.poll);
    else
        uv_poll_start(&outlet->end.poll, UV_READABLE, outlet_ready);
}

void outlet_close(struct outlet *outlet)
{
    if (!outlet)
        return;
    /* Counted first: a child in the background could keep the pipe full for ever. */
    int left = 0;
    if (!outlet->at_end)
        ioctl(outlet->end.fd, FIONREAD, &left);
    for (ssize_t length = 0; left > 0 && (length = outlet_read(outlet)) > 0;)
        left -= (int)length;

    outlet->deliver = NULL;
    if (outlet->at_end)
        end_close(&outlet->end);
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
