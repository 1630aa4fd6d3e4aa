/* Each query has a socket of its own, and so a port and an id that a forger has to guess. */
#include <sys/epoll.h>

#include "lib/base/files.h"
#include "lib/base/random.h"
#include "programs/dns-gate/gate.h"

/* All tries end before a client's own 5 s. */
#define TIMEOUT (1500 * MILLISECOND)

enum {
    TRIES = 3,
    LARGEST_DATAGRAM = 4096,
};

static struct resolver {
    struct address address;
    uint16_t port;
} resolvers[TRIES];
static size_t resolver_count;

static void add_resolver(const char *text)
{
    struct resolver resolver = {.port = 53};
    if (resolver_count < ARRAY_SIZE(resolvers) && endpoint_parse(text, &resolver.address, &resolver.port))
        resolvers[resolver_count++] = resolver;
}

int upstream_configure(const char *given, struct error *err)
{
    if (given) {
        add_resolver(given);
        return resolver_count ? 0 : error_set(err, EINVAL, "%s is not a resolver's address", given);
    }
    autofree char *text = read_file("/etc/resolv.conf", 1 << 20, NULL);
    char *lines = NULL;
    for (char *line = text ? strtok_r(text, "\n", &lines) : NULL; line; line = strtok_r(NULL, "\n", &lines)) {
        char *words = NULL;
        const char *key = strtok_r(line, " \t\r", &words);
        const char *value = key ? strtok_r(NULL, " \t\r;#", &words) : NULL;
        if (value && strcmp(key, "nameserver") == 0)
            add_resolver(value);
    }
    if (!resolver_count) /* as libc has it */
        add_resolver("127.0.0.1");
    return 0;
}

static void hang_up(struct upstream *upstream)
{
    source_close(&upstream->source);
    frame_clear(&upstream->frame);
}

static bool send_query(struct upstream *upstream)
{
    struct wire query = search_query(&upstream->search, upstream->id);
    int fd = upstream->source.fd;
    bool sent =
        query.size && (upstream->over_tcp ? frame_send(fd, query) : send(fd, query.bytes, query.size, 0) > 0);
    free(query.bytes);
    source_await(&upstream->source, EPOLLIN);
    return sent;
}

static bool dial(struct upstream *upstream)
{
    const struct resolver *resolver = &resolvers[upstream->tries % resolver_count];
    struct sockaddr_storage name;
    socklen_t length = endpoint_to_socket(&resolver->address, resolver->port, &name);
    struct source *source = &upstream->source;
    random_bytes(&upstream->id, sizeof upstream->id);
    source->fd = socket(name.ss_family, (upstream->over_tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK, 0);
    if (source->fd < 0 || (connect(source->fd, (struct sockaddr *)&name, length) < 0 && errno != EINPROGRESS))
        return false;
    source_time(source, clock_now() + TIMEOUT);
    if (upstream->over_tcp)
        source_await(source, EPOLLOUT);
    return upstream->over_tcp || send_query(upstream);
}

static void ask(struct upstream *upstream, bool over_tcp)
{
    for (upstream->over_tcp = over_tcp; hang_up(upstream), upstream->tries < TRIES; upstream->tries++)
        if (dial(upstream))
            return;
    upstream->search.rcode = LDNS_RCODE_SERVFAIL;
    upstream->done(upstream);
}

static void ask_the_next(struct source *source)
{
    struct upstream *upstream = CONTAINER_OF(source, struct upstream, source);
    upstream->tries++;
    ask(upstream, false);
}

static enum progress receive(struct upstream *upstream)
{
    int fd = upstream->source.fd;
    if (upstream->source.events == EPOLLOUT)
        return send_query(upstream) ? ANSWER_IS_FOREIGN : ANSWER_FAILED;
    if (upstream->over_tcp) {
        struct frame *frame = &upstream->frame;
        int state = frame_read(frame, fd, UINT16_MAX);
        if (state <= 0)
            return state < 0 ? ANSWER_FAILED : ANSWER_IS_FOREIGN;
        enum progress progress = search_read(&upstream->search, upstream->id, frame->bytes, frame->size);
        return progress == ANSWER_IS_FOREIGN || progress == ANSWER_IS_TRUNCATED ? ANSWER_FAILED : progress;
    }
    uint8_t bytes[LARGEST_DATAGRAM];
    ssize_t size = recv(fd, bytes, sizeof bytes, 0);
    if (size < 0)
        return errno == EAGAIN ? ANSWER_IS_FOREIGN : ANSWER_FAILED;
    return search_read(&upstream->search, upstream->id, bytes, (size_t)size);
}

static void socket_ready(struct source *source)
{
    struct upstream *upstream = CONTAINER_OF(source, struct upstream, source);
    enum progress progress = receive(upstream);
    if (progress == ANSWER_FAILED) {
        ask_the_next(source);
    } else if (progress == ANSWER_IS_FINAL) {
        hang_up(upstream);
        upstream->done(upstream);
    } else if (progress != ANSWER_IS_FOREIGN) {
        ask(upstream, progress == ANSWER_IS_TRUNCATED);
    }
}

void upstream_start(struct upstream *upstream, const struct question *question)
{
    upstream->source = (struct source){.fd = -1, .ready = socket_ready, .expired = ask_the_next};
    search_begin(&upstream->search, question);
    ask(upstream, false);
}

void upstream_clear(struct upstream *upstream)
{
    if (upstream->search.name)
        hang_up(upstream);
    search_clear(&upstream->search);
}
