/* The listener and its connections: sockets, TLS, and the time that a new client gets. */
#include "lib/rpc_server/server.h"

#include <netinet/tcp.h>

#include "lib/io/acceptor.h"
#include "lib/io/buffered_socket.h"
#include "lib/io/deferred.h"
#include "lib/rpc_server/http2.h"

enum {
    MOST_PENDING = 128,
    CROWDED_GREETING_MS = 1000,
    BATCH = 256 << 10, /* of output for one write */
};

struct connection {
    struct rpc_server *server;
    struct buffered_socket *socket;
    struct tls_session *tls; /* may be NULL */
    struct http2 *http2;
    struct rpc_peer peer;
    struct deferred flush;
    uint64_t accepted_at;
    bool is_pending; /* it has yet to speak HTTP/2 */
    bool is_busy;    /* nghttp2 is running, and cannot be entered again */
    bool is_over;
    TAILQ_ENTRY(connection) link;
};

struct rpc_server {
    struct rpc_server_setup setup;
    struct acceptor *acceptor; /* NULL once it drains */
    bool is_tcp;
    bool paused;
    TAILQ_HEAD(, connection) pending; /* the oldest first */
    size_t pending_count;
    TAILQ_HEAD(, connection) greeted;
    uv_timer_t greeting;
};

static void unlist(struct connection *self)
{
    struct rpc_server *server = self->server;
    if (self->is_pending)
        TAILQ_REMOVE(&server->pending, self, link);
    else
        TAILQ_REMOVE(&server->greeted, self, link);
    server->pending_count -= self->is_pending;
    self->is_pending = false;
}

static void connection_close(struct connection *self)
{
    unlist(self);
    self->is_busy = true;
    http2_free(self->http2);
    deferred_cancel(&self->flush);
    tls_session_free(self->tls);
    buffered_socket_close(self->socket);
    free((char *)self->peer.name);
    free(self);
}

/* Returns whether there may be more. */
static bool write_batch(struct connection *self)
{
    struct buffer *wire = buffered_socket_queue(self->socket);
    struct buffer plain = {.sensitive = wire->sensitive};
    int status = http2_send(self->http2, self->tls ? &plain : wire, BATCH);
    if (status < 0 ||
        (buffer_size(&plain) && !tls_session_send(self->tls, buffer_data(&plain), buffer_size(&plain))))
        self->is_over = true;
    buffer_clear(&plain);
    buffered_socket_flush(self->socket);
    return status > 0 && !self->is_over;
}

/* A stranger hears nothing of HTTP/2. */
static void write_output(struct connection *self)
{
    const struct buffer *wire = buffered_socket_queue(self->socket);
    bool may_speak = self->tls ? tls_session_is_open(self->tls) : !self->is_pending;
    self->is_busy = true;
    for (bool more = may_speak; more && buffer_size(wire) < BATCH;)
        more = write_batch(self);
    self->is_busy = false;
    buffered_socket_flush(self->socket);
}

static void flush_and_review(struct deferred *work)
{
    struct connection *self = CONTAINER_OF(work, struct connection, flush);
    write_output(self);
    if (self->is_over || (http2_is_done(self->http2) && !buffer_size(buffered_socket_queue(self->socket))))
        connection_close(self);
}

static void flush_soon(void *connection)
{
    deferred_schedule(&((struct connection *)connection)->flush);
}

static void output_waits(void *connection, bool is_urgent)
{
    struct connection *self = connection;
    if (is_urgent && !self->is_busy)
        write_output(self);
    flush_soon(self);
}

static void greeted(void *connection)
{
    struct connection *self = connection;
    if (!self->is_pending)
        return;
    unlist(self);
    TAILQ_INSERT_TAIL(&self->server->greeted, self, link);
    self->peer.name = self->tls ? tls_session_peer_name(self->tls) : NULL;
    buffered_socket_pause(self->socket, self->server->paused);
}

static void call_began(void *connection, struct call_stream *stream, const char *path)
{
    struct connection *self = connection;
    stream->peer = &self->peer;
    self->server->setup.take(self->server->setup.context, stream, path);
}

static bool take_plaintext(void *connection, const uint8_t *data, size_t size)
{
    return http2_receive(((struct connection *)connection)->http2, data, size);
}

static void received(void *connection, const uint8_t *data, size_t size)
{
    struct connection *self = connection;
    self->is_busy = true;
    if (!self->is_over)
        self->is_over = !(self->tls ? tls_session_receive(self->tls, data, size, take_plaintext, self)
                                    : take_plaintext(self, data, size));
    self->is_busy = false;
    /* After the work that the requests have caused, so that it can share the write. */
    deferred_cancel(&self->flush);
    flush_soon(self);
}

static void peer_left(void *connection)
{
    connection_close(connection);
}

static void greeting_overdue(uv_timer_t *timer);

/* Closes the connections that have been silent for this long. */
static void reject_pending(struct rpc_server *server, uint64_t silent_ms)
{
    uint64_t now = uv_now(server->setup.loop);
    struct connection *oldest = NULL;
    while ((oldest = TAILQ_FIRST(&server->pending)) && now - oldest->accepted_at >= silent_ms)
        connection_close(oldest);
    if (oldest)
        uv_timer_start(&server->greeting, greeting_overdue,
                       oldest->accepted_at + server->setup.greeting_ms - now, 0);
}

static void greeting_overdue(uv_timer_t *timer)
{
    struct rpc_server *server = timer->data;
    reject_pending(server, server->setup.greeting_ms);
}

static void crowded(void *server)
{
    reject_pending(server, CROWDED_GREETING_MS);
}

static void accepted(void *context, int fd)
{
    static const struct buffered_socket_events socket_events = {received, flush_soon, peer_left};
    static const struct http2_events http2_events = {greeted, call_began, output_waits};
    struct rpc_server *server = context;
    const struct rpc_server_setup *setup = &server->setup;
    if (server->is_tcp) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    }
    struct connection *self = xmalloc(sizeof *self);
    *self = (struct connection){
        .server = server,
        .socket = buffered_socket_open(setup->loop, fd, setup->sensitive, &socket_events, self),
        .peer.fd = fd,
        .flush.run = flush_and_review,
        .accepted_at = uv_now(setup->loop),
        .is_pending = true};
    if (!self->socket) {
        free(self);
        return;
    }
    self->tls = setup->tls ? tls_session_new(setup->tls, buffered_socket_queue(self->socket)) : NULL;
    self->http2 = http2_new(setup->loop, &http2_events, self);
    TAILQ_INSERT_TAIL(&server->pending, self, link);

    /* Anyone may be able to connect, so those who have shown nothing yet get only so much memory. */
    bool is_crowded = ++server->pending_count >= MOST_PENDING;
    reject_pending(server, is_crowded ? CROWDED_GREETING_MS : setup->greeting_ms);
    if (server->pending_count >= MOST_PENDING)
        acceptor_rest(server->acceptor);
}

struct rpc_server *rpc_server_start(const struct rpc_server_setup *setup, int listener)
{
    static const struct acceptor_events events = {accepted, crowded};
    int family = AF_UNIX;
    getsockopt(listener, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    struct rpc_server *server = xmalloc(sizeof *server);
    *server = (struct rpc_server){.setup = *setup,
                                  .acceptor = acceptor_open(setup->loop, listener, &events, server),
                                  .is_tcp = family != AF_UNIX};
    TAILQ_INIT(&server->pending);
    TAILQ_INIT(&server->greeted);
    uv_timer_init(setup->loop, &server->greeting);
    server->greeting.data = server;
    return server;
}

void rpc_server_pause(struct rpc_server *server, bool paused)
{
    if (!server)
        return;
    server->paused = paused;
    struct connection *connection = NULL;
    TAILQ_FOREACH (connection, &server->greeted, link)
        buffered_socket_pause(connection->socket, paused);
}

void rpc_server_drain(struct rpc_server *server)
{
    if (!server || !server->acceptor)
        return;
    acceptor_close(TAKE(server->acceptor));
    reject_pending(server, 0);
    struct connection *connection = NULL;
    TAILQ_FOREACH (connection, &server->greeted, link)
        http2_drain(connection->http2);
}

static void free_server(uv_handle_t *greeting)
{
    free(greeting->data);
}

void rpc_server_stop(struct rpc_server *server)
{
    if (!server)
        return;
    rpc_server_drain(server);
    for (struct connection *connection = NULL; (connection = TAILQ_FIRST(&server->greeted));) {
        write_output(connection);
        connection_close(connection);
    }
    uv_close((uv_handle_t *)&server->greeting, free_server);
}
