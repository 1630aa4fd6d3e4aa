/* The kernel's connections. One outlives the opening that let it begin, so to end it, it has to be found. */
#include <libnetfilter_conntrack/libnetfilter_conntrack.h>
#include <net/ethernet.h>
#include <netpacket/packet.h>
#include <stdatomic.h>

#include "lib/base/clock.h"
#include "lib/veth/internal.h"

/* A sweep goes through every bucket of the kernel's table, and holds a core for 10 ms even when all are
 * empty. So sandboxes that end together share one. */
#define REST_BETWEEN_SWEEPS (100 * MILLISECOND)

/* A call of conntrack_forget(), on its caller's stack. */
struct wish {
    bool (*is_stale)(const void *context, const struct address *address);
    const void *context;
    struct wish *next;
    bool served;
    int failure;
};

/* The sockets stay open, since closing one of netfilter's can hold up every change to nftables. */
struct conntrack {
    pthread_mutex_t lock;
    struct nfct_handle *reader;
    struct nfct_handle *writer;
    int packets;

    _Atomic(struct wish *) wishes;
    pthread_mutex_t turn; /* for the one who sweeps for all of them */
    int64_t rested;
};

struct sweep {
    struct conntrack *conntrack;
    const struct cut *cuts; /* or else `wishes` */
    size_t count;
    const struct wish *wishes;
    int failure;
};

struct conntrack *conntrack_open(struct error *err)
{
    struct conntrack *conntrack = xmalloc(sizeof *conntrack);
    *conntrack =
        (struct conntrack){.lock = PTHREAD_MUTEX_INITIALIZER,
                           .turn = PTHREAD_MUTEX_INITIALIZER,
                           .reader = nfct_open(CONNTRACK, 0),
                           .writer = nfct_open(CONNTRACK, 0),
                           .packets = socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    if (conntrack->reader && conntrack->writer && conntrack->packets >= 0)
        return conntrack;
    error_fill_errno(err, "cannot talk to the kernel's connection tracking");
    conntrack_close(conntrack);
    return NULL;
}

void conntrack_close(struct conntrack *conntrack)
{
    if (!conntrack)
        return;
    if (conntrack->reader)
        nfct_close(conntrack->reader);
    if (conntrack->writer)
        nfct_close(conntrack->writer);
    close_at(&conntrack->packets);
    free(conntrack);
}

static struct address address_of(const struct nf_conntrack *entry, enum nf_conntrack_attr four,
                                 enum nf_conntrack_attr six)
{
    int family = nfct_get_attr_u8(entry, ATTR_L3PROTO) == AF_INET ? AF_INET : AF_INET6;
    const void *bytes = nfct_get_attr(entry, family == AF_INET ? four : six);
    return bytes ? address_make(family, bytes) : (struct address){.family = AF_INET6};
}

/* Else a program that only reads would wait for ever. */
static void prod(int socket, const struct link *link, const struct connection *connection)
{
    uint8_t packet[60];
    struct sockaddr_ll to = {.sll_family = AF_PACKET,
                             .sll_protocol =
                                 htons(connection->source.family == AF_INET ? ETH_P_IP : ETH_P_IPV6),
                             .sll_ifindex = (int)link->index,
                             .sll_halen = sizeof wire_sandbox_mac};
    memcpy(to.sll_addr, wire_sandbox_mac, sizeof wire_sandbox_mac);
    sendto(socket, packet, packet_make_prod(connection, packet), 0, (struct sockaddr *)&to, sizeof to);
}

static const struct link *link_that_loses(const struct sweep *sweep, const struct connection *connection)
{
    for (size_t i = 0; i < sweep->count; i++) {
        const struct link *link = sweep->cuts[i].link;
        if (!link_has_address(link, &connection->source))
            continue;
        bool is_lookup = address_equal(&connection->destination, &link->gateway) && connection->port == 53;
        bool kept = kept_connections_has(sweep->cuts[i].kept, &connection->destination, connection->protocol,
                                         connection->port);
        return is_lookup || kept ? NULL : link;
    }
    return NULL;
}

static bool has_stale_end(const struct sweep *sweep, const struct connection *connection)
{
    for (const struct wish *wish = sweep->wishes; wish; wish = wish->next)
        if (wish->is_stale(wish->context, &connection->source) ||
            wish->is_stale(wish->context, &connection->answerer))
            return true;
    return false;
}

static int visit(enum nf_conntrack_msg_type type, struct nf_conntrack *entry, void *context)
{
    (void)type;
    struct sweep *sweep = context;
    const struct connection connection = {.source = address_of(entry, ATTR_IPV4_SRC, ATTR_IPV6_SRC),
                                          .destination = address_of(entry, ATTR_IPV4_DST, ATTR_IPV6_DST),
                                          .answerer =
                                              address_of(entry, ATTR_REPL_IPV4_SRC, ATTR_REPL_IPV6_SRC),
                                          .protocol = nfct_get_attr_u8(entry, ATTR_L4PROTO),
                                          .source_port = ntohs(nfct_get_attr_u16(entry, ATTR_PORT_SRC)),
                                          .port = ntohs(nfct_get_attr_u16(entry, ATTR_PORT_DST))};
    const struct link *link = link_that_loses(sweep, &connection);
    if (!link && !has_stale_end(sweep, &connection))
        return NFCT_CB_CONTINUE;
    if (nfct_query(sweep->conntrack->writer, NFCT_Q_DESTROY, entry) < 0 && errno != ENOENT)
        sweep->failure = errno;
    else if (link && connection.protocol == IPPROTO_TCP)
        prod(sweep->conntrack->packets, link, &connection);
    return NFCT_CB_CONTINUE;
}

/* Returns an errno. */
static int run(struct sweep *sweep)
{
    struct conntrack *conntrack = sweep->conntrack;
    pthread_mutex_lock(&conntrack->lock);
    if (nfct_callback_register(conntrack->reader, NFCT_T_ALL, visit, sweep) < 0 ||
        nfct_query(conntrack->reader, NFCT_Q_DUMP, &(uint32_t){AF_UNSPEC}) < 0)
        sweep->failure = errno;
    nfct_callback_unregister(conntrack->reader);
    pthread_mutex_unlock(&conntrack->lock);
    return sweep->failure;
}

static int report(int failure, struct error *err)
{
    errno = failure;
    return errno ? error_errno(err, "cannot end connections (the module nf_conntrack_netlink)") : 0;
}

int conntrack_cut(struct conntrack *conntrack, const struct cut *cuts, size_t count, struct error *err)
{
    return count ? report(run(&(struct sweep){.conntrack = conntrack, .cuts = cuts, .count = count}), err)
                 : 0;
}

static void serve_wishes(struct conntrack *conntrack)
{
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, TIMESPEC(conntrack->rested), NULL);
    struct wish *wishes = atomic_exchange(&conntrack->wishes, NULL);
    int failure = run(&(struct sweep){.conntrack = conntrack, .wishes = wishes});
    for (struct wish *wish = wishes; wish; wish = wish->next) {
        wish->served = true;
        wish->failure = failure;
    }
    conntrack->rested = clock_now() + REST_BETWEEN_SWEEPS;
}

int conntrack_forget(struct conntrack *conntrack,
                     bool (*is_stale)(const void *context, const struct address *), const void *context,
                     struct error *err)
{
    struct wish wish = {.is_stale = is_stale, .context = context};
    while (!atomic_compare_exchange_weak(&conntrack->wishes, &wish.next, &wish))
        continue;
    pthread_mutex_lock(&conntrack->turn);
    if (!wish.served)
        serve_wishes(conntrack);
    pthread_mutex_unlock(&conntrack->turn);
    return report(wish.failure, err);
}
