/* What the files of the DNS gate share. It has one thread. */
#pragma once

#include <sys/queue.h>

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "programs/dns-gate/message.h"

/* events.c: a descriptor to wait for, and a time. */
struct source {
    int fd; /* or -1 */
    uint32_t events;
    int64_t deadline; /* 0 for none */
    void (*ready)(struct source *source);
    void (*expired)(struct source *source);
    LIST_ENTRY(source) timed;
};

int events_open(struct error *err);
__attribute__((noreturn)) void events_run(void);
/* EPOLLIN, EPOLLOUT or 0. */
void source_await(struct source *source, uint32_t events);
void source_time(struct source *source, int64_t deadline);
void source_close(struct source *source);

/* frame.c: DNS over TCP, where each message follows its length. */
struct frame {
    uint8_t length[2];
    uint8_t *bytes;
    size_t size;
    size_t have; /* with the length */
};

/* 1 when it is whole, 0 when more must come, and -1 at the end of the stream or past `limit`. */
int frame_read(struct frame *frame, int fd, size_t limit);
void frame_clear(struct frame *frame);
/* False unless the socket took all of it. */
bool frame_send(int fd, struct wire wire);

/* clients.c: the sandboxes. */
struct client {
    uint64_t link;
    bool has_ipv6;
    struct source udp;
    struct source listener;
    int64_t spent_until; /* each thing that it asks for moves this on; see admit() */
    unsigned stream_count;
    unsigned query_count;
    LIST_HEAD(, stream) streams;
    LIST_HEAD(, query) queries;
};

/* Where a reply goes. */
struct origin {
    struct client *client;
    struct stream *stream; /* NULL for UDP */
    struct sockaddr_storage address;
    socklen_t address_length;
};

void clients_set_rate(unsigned per_second);
/* Takes the descriptors. */
void client_add(uint32_t link, bool has_ipv6, int udp, int listener);
void client_remove(uint32_t link);
/* Each message gets one call, which takes the reply. That is empty when there is none to send. */
void origin_reply(const struct origin *origin, struct wire reply);

/* upstream.c: a search, at the resolvers. */
struct upstream {
    struct source source;
    struct search search;
    void (*done)(struct upstream *upstream); /* the search has its rcode then */
    unsigned tries;
    uint16_t id;
    bool over_tcp;
    struct frame frame;
};

/* `given` is NULL for the host's. */
int upstream_configure(const char *given, struct error *err);
void upstream_start(struct upstream *upstream, const struct question *question);
/* `done` will not run. */
void upstream_clear(struct upstream *upstream);

/* queries.c: one question, from its arrival to its reply. */
void query_begin(const struct origin *origin, const uint8_t *bytes, size_t size);
void query_judged(const struct gate_message *answer);
/* With no reply. */
void queries_drop(struct client *client);

/* confine.c */
int confine(struct error *err);

/* main.c */
void tell_policy(const struct gate_message *message);
