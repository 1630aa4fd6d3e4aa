/* Each sandbox's sockets, and its share of the gate. One that asks for too much is not read for a while, so
 * it costs nothing meanwhile, and a burst of honest look-ups is only delayed. */
#include <sys/epoll.h>
#include <sys/param.h>

#include "lib/base/tree.h"
#include "programs/dns-gate/gate.h"

#define BURST SECOND /* of its rate, which a sandbox may use at once */
#define BUSY_PAUSE (10 * MILLISECOND)
#define STREAM_TIMEOUT (10 * SECOND)

enum {
    LARGEST_QUESTION = 1024,
    MAX_QUERIES = 64, /* at once, for each sandbox */
    MAX_STREAMS = 16,
};

/* A TCP connection. It is not read while a question of its waits. */
struct stream {
    struct source source;
    struct client *client;
    struct frame frame;
    LIST_ENTRY(stream) link;
};

static void *clients;
static int64_t period;

void clients_set_rate(unsigned per_second)
{
    period = SECOND / per_second;
}

static void listen_again(struct source *source)
{
    source_await(source, EPOLLIN);
}

static bool admit(struct client *client, struct source *source, bool has_room)
{
    int64_t now = clock_now();
    int64_t next = MAX(client->spent_until, now) + period;
    if (has_room && client->query_count < MAX_QUERIES && next <= now + BURST) {
        client->spent_until = next;
        return true;
    }
    source_await(source, 0);
    source_time(source, MAX(next - BURST, now + BUSY_PAUSE));
    return false;
}

static void datagram_arrived(struct source *source)
{
    struct origin origin = {.client = CONTAINER_OF(source, struct client, udp),
                            .address_length = sizeof origin.address};
    if (!admit(origin.client, source, true))
        return;
    uint8_t bytes[LARGEST_QUESTION];
    ssize_t size = recvfrom(source->fd, bytes, sizeof bytes, 0, (struct sockaddr *)&origin.address,
                            &origin.address_length);
    if (size > 0)
        query_begin(&origin, bytes, (size_t)size);
}

static void stream_close(struct stream *stream)
{
    stream->client->stream_count--;
    LIST_REMOVE(stream, link);
    source_close(&stream->source);
    frame_clear(&stream->frame);
    free(stream);
}

static void stream_listen(struct stream *stream)
{
    source_await(&stream->source, EPOLLIN);
    source_time(&stream->source, clock_now() + STREAM_TIMEOUT);
}

static void stream_expired(struct source *source)
{
    struct stream *stream = CONTAINER_OF(source, struct stream, source);
    (source->events ? stream_close : stream_listen)(stream);
}

static void stream_ready(struct source *source)
{
    struct stream *stream = CONTAINER_OF(source, struct stream, source);
    int state =
        admit(stream->client, source, true) ? frame_read(&stream->frame, source->fd, LARGEST_QUESTION) : 0;
    if (state < 0)
        stream_close(stream);
    if (state <= 0)
        return;
    source_await(source, 0);
    source_time(source, 0);
    struct frame frame = stream->frame;
    stream->frame = (struct frame){0};
    query_begin(&(struct origin){.client = stream->client, .stream = stream}, frame.bytes, frame.size);
    frame_clear(&frame);
}

static void connection_arrived(struct source *source)
{
    struct client *client = CONTAINER_OF(source, struct client, listener);
    int fd = admit(client, source, client->stream_count < MAX_STREAMS)
                 ? accept4(source->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)
                 : -1;
    if (fd < 0)
        return;
    struct stream *stream = xmalloc(sizeof *stream);
    *stream = (struct stream){.source = {.fd = fd, .ready = stream_ready, .expired = stream_expired},
                              .client = client};
    LIST_INSERT_HEAD(&client->streams, stream, link);
    client->stream_count++;
    stream_listen(stream);
}

void origin_reply(const struct origin *origin, struct wire reply)
{
    if (!origin->stream && reply.size)
        sendto(origin->client->udp.fd, reply.bytes, reply.size, 0, (const struct sockaddr *)&origin->address,
               origin->address_length);
    else if (origin->stream)
        (reply.size && frame_send(origin->stream->source.fd, reply) ? stream_listen
                                                                    : stream_close)(origin->stream);
    free(reply.bytes);
}

void client_add(uint32_t link, bool has_ipv6, int udp, int listener)
{
    struct client *client = xmalloc(sizeof *client);
    *client =
        (struct client){.link = link,
                        .has_ipv6 = has_ipv6,
                        .udp = {.fd = udp, .ready = datagram_arrived, .expired = listen_again},
                        .listener = {.fd = listener, .ready = connection_arrived, .expired = listen_again}};
    tree_add(&clients, &client->link, by_number);
    listen_again(&client->udp);
    listen_again(&client->listener);
}

void client_remove(uint32_t link)
{
    uint64_t *found = tree_find(&clients, &(uint64_t){link}, by_number);
    if (!found)
        return;
    autofree struct client *client = CONTAINER_OF(found, struct client, link);
    tree_remove(&clients, found, by_number);
    queries_drop(client);
    for (struct stream *stream = LIST_FIRST(&client->streams), *next = NULL; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        stream_close(stream);
    }
    source_close(&client->udp);
    source_close(&client->listener);
}
