/* A pool's addresses. An "unreachable" route, whose metric names the owner, marks its subnet as taken. The
 * generations of one pool may have the same subnet; wire.c keeps their addresses apart. */
#include <arpa/inet.h>
#include <linux/rtnetlink.h>

#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/veth/internal.h"
#include "lib/veth/netlink.h"

enum {
    OUR_ROUTES = 119, /* a routing protocol's number that no daemon has */
    WIDEST_ROUTE = 8, /* a wider one is a default route, or a VPN's half of one */
    SHARED_LENGTH = 20,
    PRIVATE_LENGTH = 24,
    DUMP_TRIES = 10,
    GENERATION_BITS = 8, /* the last of an owner, and of its mark */
};

/* RFC 2544's range for benchmarks, which few networks use. */
static const struct prefix default_range = {{AF_INET, {198, 18}}, 15};

struct route {
    struct prefix prefix;
    unsigned device;
    uint32_t mark; /* of a warmcell's subnet, else 0 */
};

struct routes {
    struct route *items;
    size_t count;
};

unsigned subnet_size(const struct prefix *subnet)
{
    return 1U << (32 - subnet->length);
}

struct address subnet_address(const struct prefix *subnet, unsigned slot)
{
    uint32_t number = 0;
    memcpy(&number, subnet->address.bytes, sizeof number);
    number = htonl(ntohl(number) + slot);
    return address_make(AF_INET, &number);
}

unsigned subnet_slot(const struct prefix *subnet, const struct address *address)
{
    return ((unsigned)address->bytes[2] << 8 | address->bytes[3]) & (subnet_size(subnet) - 1);
}

struct prefix subnet_twin(struct prefix four)
{
    struct prefix six = {{AF_INET6, {0xfd, 'w', 'c', 'e', 'l', 'l'}}, (uint8_t)(four.length + 96)};
    memcpy(six.address.bytes + 12, four.address.bytes, 4);
    return six;
}

int subnet_parse(const char *text, struct prefix *subnet, struct error *err)
{
    if (!prefix_parse(text, subnet) || subnet->address.family != AF_INET || subnet->length < 16 ||
        subnet->length > 30)
        return error_set(err, EINVAL,
                         "subnet: \"%s\" is not an IPv4 range from /16 to /30, like 198.18.0.0/20", text);
    struct prefix network = prefix_network(*subnet);
    if (!address_equal(&network.address, &subnet->address))
        return error_set(err, EINVAL, "subnet: the range that holds %s is %s", text,
                         prefix_format(&network).text);
    uint8_t first = subnet->address.bytes[0];
    if (first == 0 || first == 127 || first >= 224)
        return error_set(err, EINVAL, "subnet: hosts cannot have addresses in %s", text);
    return 0;
}

static int add_route(const struct nlmsghdr *message, void *context)
{
    struct routes *routes = context;
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    const struct nlattr *destination = netlink_find(message, sizeof *header, RTA_DST);
    if (!destination || header->rtm_dst_len < WIDEST_ROUTE)
        return MNL_CB_OK;
    routes->items = xrealloc(routes->items, routes->count + 1, sizeof *routes->items);
    routes->items[routes->count++] = (struct route){
        .prefix = {address_make(AF_INET, mnl_attr_get_payload(destination)), header->rtm_dst_len},
        .device = netlink_u32(netlink_find(message, sizeof *header, RTA_OIF), 0),
        .mark = header->rtm_protocol == OUR_ROUTES
                    ? netlink_u32(netlink_find(message, sizeof *header, RTA_PRIORITY), 0)
                    : 0};
    return MNL_CB_OK;
}

static void routes_clear(struct routes *routes)
{
    free(routes->items);
    *routes = (struct routes){0};
}
#define autoroutes __attribute__((cleanup(routes_clear)))

static int read_routes(struct routes *routes, struct error *err)
{
    int status = -EINTR; /* they changed meanwhile */
    for (int tries = 0; status == -EINTR && tries < DUMP_TRIES; tries++) {
        autonetlink struct mnl_socket *socket = netlink_open(NETLINK_ROUTE, 0, err);
        if (!socket)
            return error_result(err);
        struct request request;
        const struct rtmsg header = {.rtm_family = AF_INET};
        routes_clear(routes);
        status =
            netlink_talk(socket, netlink_begin(&request, RTM_GETROUTE, NLM_F_DUMP, &header, sizeof header),
                         add_route, routes);
    }
    errno = -status;
    return status < 0 ? error_errno(err, "cannot read the host's routes") : 0;
}

static bool may_share(const struct route *route, const struct prefix *subnet, uint32_t own)
{
    return route->mark == own || (route->mark >> GENERATION_BITS == own >> GENERATION_BITS &&
                                  route->prefix.length == subnet->length);
}

/* The links of a killed manager's unfinished starts vanish while the next one reads the routes. */
static bool is_ours_or_gone(unsigned index, char name[IF_NAMESIZE])
{
    if (!if_indextoname(index, name))
        return index && errno == ENXIO;
    return text_after(name, LINK_PREFIX) || text_after(name, TRIAL_PREFIX);
}

/* `own` is our mark, or 0 to pass over every warmcell's. */
static int check_free(const struct routes *routes, const struct prefix *subnet, uint32_t own,
                      struct error *err)
{
    for (size_t i = 0; i < routes->count; i++) {
        const struct route *route = &routes->items[i];
        char device[IF_NAMESIZE] = "";
        if ((!prefix_contains(subnet, &route->prefix) && !prefix_contains(&route->prefix, subnet)) ||
            (route->mark && (!own || may_share(route, subnet, own))) ||
            is_ours_or_gone(route->device, device))
            continue;
        if (own && route->mark >> GENERATION_BITS == own >> GENERATION_BITS)
            return error_set(err, EADDRINUSE,
                             "the subnet %s overlaps %s, which sandboxes of this pool still have; keep that "
                             "one, or change to a range that is apart from it",
                             prefix_format(subnet).text, prefix_format(&route->prefix).text);
        return error_set(
            err, EADDRINUSE,
            "the subnet %s collides with %s %s%s%s; set the policy's `subnet` to a range that is free, "
            "or leave it out to have one chosen",
            prefix_format(subnet).text,
            route->mark ? "another pool's subnet, the host's route" : "the host's route to",
            prefix_format(&route->prefix).text, device[0] ? " on " : "", device);
    }
    return 0;
}

int subnet_check(const struct prefix *subnet, struct error *err)
{
    autoroutes struct routes routes = {0};
    return read_routes(&routes, err) < 0 ? error_result(err) : check_free(&routes, subnet, 0, err);
}

static uint32_t mark_of(const struct veth *veth)
{
    uint64_t owner = strtoull(veth->host->owner, NULL, 16);
    uint64_t pool =
        hash_mix(owner >> GENERATION_BITS); /* the owners of pools "a" and "b" often begin alike */
    return 1U << 30 | (uint32_t)(pool >> (34 + GENERATION_BITS) << GENERATION_BITS) | (uint8_t)owner;
}

static int set_mark(const struct prefix *subnet, uint32_t mark, bool present, struct error *err)
{
    autonetlink struct mnl_socket *socket = netlink_open(NETLINK_ROUTE, 0, err);
    if (!socket)
        return error_result(err);
    struct request request;
    const struct rtmsg header = {.rtm_family = AF_INET,
                                 .rtm_dst_len = subnet->length,
                                 .rtm_table = RT_TABLE_MAIN,
                                 .rtm_protocol = OUR_ROUTES,
                                 .rtm_type = RTN_UNREACHABLE};
    struct nlmsghdr *message =
        netlink_begin(&request, present ? RTM_NEWROUTE : RTM_DELROUTE,
                      present ? NLM_F_CREATE | NLM_F_REPLACE : 0, &header, sizeof header);
    mnl_attr_put(message, RTA_DST, 4, subnet->address.bytes);
    mnl_attr_put_u32(message, RTA_PRIORITY, mark);
    errno = -netlink_talk(socket, message, NULL, NULL);
    return errno ? error_errno(err, "cannot %s the route %s", present ? "add" : "remove",
                               prefix_format(subnet).text)
                 : 0;
}

/* It looks again once it has left its mark, since another manager may have done the same meanwhile. */
static int take(struct routes *routes, const struct prefix *subnet, uint32_t mark, struct error *err)
{
    if (check_free(routes, subnet, mark, err) < 0 || set_mark(subnet, mark, true, err) < 0)
        return error_result(err);
    if (read_routes(routes, err) == 0 && check_free(routes, subnet, mark, err) == 0)
        return 0;
    set_mark(subnet, mark, false, &(struct error){0});
    return error_result(err);
}

/* Private managers fill the range from its top, so that they leave room for the others. */
static int choose(struct routes *routes, struct prefix *subnet, uint32_t mark, bool is_private,
                  struct error *err)
{
    for (size_t i = 0; i < routes->count; i++) { /* an earlier manager's sandboxes may be in it */
        *subnet = routes->items[i].prefix;
        if (routes->items[i].mark == mark && check_free(routes, subnet, mark, err) == 0)
            return 0;
    }
    subnet->length = is_private ? PRIVATE_LENGTH : SHARED_LENGTH;
    unsigned count = subnet_size(&default_range) / subnet_size(subnet);
    for (unsigned i = 0; i < count; i++) {
        subnet->address =
            subnet_address(&default_range, (is_private ? count - 1 - i : i) * subnet_size(subnet));
        int result = take(routes, subnet, mark, err);
        if (result != -EADDRINUSE)
            return result;
    }
    return error_set(
        err, EADDRINUSE,
        "every /%u of %s collides with a route of the host; set the policy's `subnet` to a range that "
        "is free",
        subnet->length, prefix_format(&default_range).text);
}

/* `kept` may be NULL. */
static int drop_marks(uint32_t mark, const struct prefix *kept, struct error *err)
{
    autoroutes struct routes routes = {0};
    if (read_routes(&routes, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < routes.count; i++) {
        const struct route *route = &routes.items[i];
        if (route->mark == mark && (!kept || memcmp(&route->prefix, kept, sizeof *kept) != 0) &&
            set_mark(&route->prefix, mark, false, err) < 0)
            return error_result(err);
    }
    return 0;
}

int subnet_reserve(struct veth *veth, bool is_private, struct error *err)
{
    struct prefix *subnet = &veth->plan.subnet;
    uint32_t mark = mark_of(veth);
    autoroutes struct routes routes = {0};
    if (read_routes(&routes, err) < 0)
        return error_result(err);
    int result = veth->subnet_is_given ? take(&routes, subnet, mark, err) : -EADDRINUSE;
    if (result == -EADDRINUSE && (is_private || !veth->subnet_is_given))
        result = choose(&routes, subnet, mark, is_private, err);
    veth->plan.gateway = subnet_address(subnet, 1);
    return result < 0 ? result : drop_marks(mark, subnet, err);
}

int subnet_release(const struct veth *veth, struct error *err)
{
    return drop_marks(mark_of(veth), NULL, err);
}
