/* The metrics and the health routes. They are served from the loop, so an answer shows that it turns. */
#include <microhttpd.h>
#include <unistd.h>

#include "lib/io/acceptor.h"
#include "programs/manager/internal.h"

enum {
    MOST_CONNECTIONS = 64,
    TIMEOUT_SECONDS = GREETING_TIMEOUT_MS / 1000,
};

struct http {
    struct manager *manager;
    struct MHD_Daemon *daemon;
    struct acceptor *acceptor;
    uv_poll_t poll;
    uv_timer_t timer;
    unsigned handles;
};

/* NULL when it is ready. */
static char *why_unready(const struct manager *manager)
{
    if (manager->engine.stopping || manager->draining)
        return xstrdup(manager->draining ? "draining\n" : "stopping\n");
    const struct managed_pool *pool = NULL;
    TAILQ_FOREACH (pool, &manager->pools, link)
        if (pool->config && !pool->pool.open)
            return xformat("pool \"%s\" is shut; `warmcell status` says why\n", pool->name);
    return NULL;
}

static char *route(const struct manager *manager, const char *method, const char *path, unsigned *status)
{
    *status = MHD_HTTP_OK;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0) {
        *status = MHD_HTTP_METHOD_NOT_ALLOWED;
        return xstrdup("only GET and HEAD are served\n");
    }
    if (strcmp(path, "/metrics") == 0)
        return metrics_format(manager);
    if (strcmp(path, "/healthz") == 0)
        return xstrdup("ok\n");
    if (strcmp(path, "/readyz") != 0) {
        *status = MHD_HTTP_NOT_FOUND;
        return xstrdup("there are /metrics, /healthz and /readyz\n");
    }
    char *reason = why_unready(manager);
    *status = reason ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK;
    return reason ? reason : xstrdup("ok\n");
}

static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version, const char *body,
                             size_t *body_size, /* NOLINT(readability-non-const-parameter) */
                             void **state)
{
    (void)version, (void)body, (void)body_size, (void)state;
    unsigned status = 0;
    autofree char *text = route(((struct http *)context)->manager, method, path, &status);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static void run(uv_timer_t *timer)
{
    struct http *self = timer->data;
    MHD_UNSIGNED_LONG_LONG milliseconds = 0;
    MHD_run(self->daemon);
    if (MHD_get_timeout(self->daemon, &milliseconds) == MHD_YES)
        uv_timer_start(timer, run, milliseconds + 1, 0);
    else
        uv_timer_stop(timer);
}

static void ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    run(&((struct http *)poll->data)->timer);
}

/* The library closes a connection that it has no room for. */
static void accepted(void *context, int fd)
{
    struct http *self = context;
    struct sockaddr_storage peer = {0};
    socklen_t length = sizeof peer;
    if (getpeername(fd, (struct sockaddr *)&peer, &length) < 0)
        close(fd);
    else
        MHD_add_connection(self->daemon, fd, (struct sockaddr *)&peer, length);
    run(&self->timer);
}

static int listen_on(const struct tcp_address *address, struct error *err)
{
    struct sockaddr_storage name;
    socklen_t length = endpoint_to_socket(&address->address, address->port, &name);
    autoclose int fd = socket(name.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&name, length) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen on %s", address->text);
    return take_fd(&fd);
}

struct http *http_open(struct manager *manager, const struct tcp_address *address, struct error *err)
{
    static const struct acceptor_events events = {.accepted = accepted};
    autoclose int fd = listen_on(address, err);
    if (fd < 0)
        return NULL;
    autofree struct http *self = xmalloc(sizeof *self);
    *self = (struct http){.manager = manager, .handles = 2};
    self->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, serve, self,
                                    MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
                                    MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)TIMEOUT_SECONDS, MHD_OPTION_END);
    if (!self->daemon) {
        error_fill_errno(err, "cannot start the HTTP server");
        return NULL;
    }
    uv_timer_init(&manager->loop, &self->timer);
    uv_poll_init(&manager->loop, &self->poll,
                 MHD_get_daemon_info(self->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    self->poll.data = self->timer.data = self;
    uv_poll_start(&self->poll, UV_READABLE, ready);
    self->acceptor = acceptor_open(&manager->loop, take_fd(&fd), &events, self);
    return TAKE(self);
}

static void handle_closed(uv_handle_t *handle)
{
    struct http *self = handle->data;
    if (!--self->handles)
        free(self);
}

void http_close(struct http *self)
{
    if (!self)
        return;
    acceptor_close(self->acceptor);
    uv_close((uv_handle_t *)&self->poll, handle_closed);
    uv_close((uv_handle_t *)&self->timer, handle_closed);
    MHD_stop_daemon(self->daemon);
}
