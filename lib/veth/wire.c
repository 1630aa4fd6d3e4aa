/* Namespaces and veth pairs. Each end has an address with no subnet, a route to the other end, and a fixed
 * neighbour, so every packet of a sandbox's goes to the host, and nothing has to be discovered. */
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <sched.h>

#include "lib/base/files.h"
#include "lib/veth/internal.h"
#include "lib/veth/netlink.h"

#define OWN_NAMESPACE "/proc/thread-self/ns/net"
#define INNER_NAME "eth0"
#define MAKE (NLM_F_CREATE | NLM_F_REPLACE)

const uint8_t wire_sandbox_mac[6] = {0x02, 'w', 'c', 0, 0, 2};
static const uint8_t host_mac[6] = {0x02, 'w', 'c', 0, 0, 1};

static int set_state(struct mnl_socket *socket, unsigned index, bool up)
{
    struct request request;
    const struct ifinfomsg header = {
        .ifi_index = (int)index, .ifi_flags = up ? IFF_UP : 0, .ifi_change = IFF_UP};
    return netlink_talk(socket, netlink_begin(&request, RTM_NEWLINK, 0, &header, sizeof header), NULL, NULL);
}

static int add_address(struct mnl_socket *socket, unsigned index, const struct address *address)
{
    struct request request;
    const struct ifaddrmsg header = {
        .ifa_family = address->family, .ifa_prefixlen = prefix_of(address).length, .ifa_index = index};
    struct nlmsghdr *message = netlink_begin(&request, RTM_NEWADDR, MAKE, &header, sizeof header);
    mnl_attr_put(message, IFA_LOCAL, address_size(address), address->bytes);
    mnl_attr_put_u32(message, IFA_FLAGS, IFA_F_NODAD | IFA_F_NOPREFIXROUTE);
    return netlink_talk(socket, message, NULL, NULL);
}

static int add_neighbour(struct mnl_socket *socket, unsigned index, const struct address *address,
                         const uint8_t mac[6])
{
    struct request request;
    const struct ndmsg header = {
        .ndm_family = address->family, .ndm_ifindex = (int)index, .ndm_state = NUD_PERMANENT};
    struct nlmsghdr *message = netlink_begin(&request, RTM_NEWNEIGH, MAKE, &header, sizeof header);
    mnl_attr_put(message, NDA_DST, address_size(address), address->bytes);
    mnl_attr_put(message, NDA_LLADDR, 6, mac);
    return netlink_talk(socket, message, NULL, NULL);
}

/* To the peer; or with `is_default`, to everything by way of it. */
static int add_route(struct mnl_socket *socket, unsigned index, const struct address *peer, bool is_default)
{
    struct request request;
    const struct rtmsg header = {.rtm_family = peer->family,
                                 .rtm_dst_len = is_default ? 0 : prefix_of(peer).length,
                                 .rtm_table = RT_TABLE_MAIN,
                                 .rtm_protocol = RTPROT_STATIC,
                                 .rtm_scope = is_default ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK,
                                 .rtm_type = RTN_UNICAST};
    struct nlmsghdr *message = netlink_begin(&request, RTM_NEWROUTE, MAKE, &header, sizeof header);
    mnl_attr_put(message, is_default ? RTA_GATEWAY : RTA_DST, address_size(peer), peer->bytes);
    mnl_attr_put_u32(message, RTA_OIF, index);
    return netlink_talk(socket, message, NULL, NULL);
}

static int raise_end(struct mnl_socket *socket, unsigned index, const struct link *link, bool is_inner)
{
    const struct address sandbox[] = {link->address, link->address6};
    const struct address gateway[] = {link->gateway, subnet_twin(prefix_of(&link->gateway)).address};
    int status = set_state(socket, index, true);
    for (size_t i = 0; i < ARRAY_SIZE(sandbox) && sandbox[i].family; i++) {
        const struct address *peer = is_inner ? &gateway[i] : &sandbox[i];
        if (status == 0)
            status = add_address(socket, index, is_inner ? &sandbox[i] : &gateway[i]);
        if (status == 0)
            status = add_neighbour(socket, index, peer, is_inner ? host_mac : wire_sandbox_mac);
        if (status == 0)
            status = add_route(socket, index, peer, false);
        if (status == 0 && is_inner)
            status = add_route(socket, index, peer, true);
    }
    return status;
}

/* No end makes up an address, or listens to a router. */
static int tune_ipv6(const char *name, bool wanted, struct error *err)
{
    const char *const settings[][2] = {{"addr_gen_mode", "1"}, {"accept_ra", "0"}, {"disable_ipv6", "0"}};
    for (size_t i = wanted ? 0 : ARRAY_SIZE(settings) - 1; i < ARRAY_SIZE(settings); i++) {
        autofree char *path = xformat("/proc/sys/net/ipv6/conf/%s/%s", name, settings[i][0]);
        if (write_setting(path, "%s", wanted ? settings[i][1] : "1") < 0 && (wanted || errno != ENOENT))
            return error_errno(err, "cannot set %s", path);
    }
    return 0;
}

static void describe_end(struct nlmsghdr *message, const char *name, const uint8_t mac[6])
{
    mnl_attr_put_strz(message, IFLA_IFNAME, name);
    mnl_attr_put(message, IFLA_ADDRESS, 6, mac);
    mnl_attr_put_u32(message, IFLA_NUM_TX_QUEUES, 1);
    mnl_attr_put_u32(message, IFLA_NUM_RX_QUEUES, 1);
}

static int make_pair(struct mnl_socket *host, const char *name, int namespace)
{
    struct request request;
    struct nlmsghdr *message = netlink_begin(&request, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL,
                                             &(struct ifinfomsg){0}, sizeof(struct ifinfomsg));
    describe_end(message, name, host_mac);
    struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);
    mnl_attr_put_strz(message, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(message, VETH_INFO_PEER);
    mnl_nlmsg_put_extra_header(message, sizeof(struct ifinfomsg));
    describe_end(message, INNER_NAME, wire_sandbox_mac);
    mnl_attr_put_u32(message, IFLA_NET_NS_FD, (uint32_t) namespace);
    mnl_attr_nest_end(message, peer);
    mnl_attr_nest_end(message, data);
    mnl_attr_nest_end(message, info);
    return netlink_talk(host, message, NULL, NULL);
}

/* A link's second name. No two links can have one name, so none can have another's address. */
static char *name_of_address(const struct address *address)
{
    const uint8_t *bytes = address->bytes;
    return xformat("wc-%02x%02x%02x%02x", bytes[0], bytes[1], bytes[2], bytes[3]);
}

int wire_reserve(const struct link *link, struct error *err)
{
    autonetlink struct mnl_socket *host = netlink_open(NETLINK_ROUTE, 0, err);
    if (!host)
        return error_result(err);
    struct request request;
    autofree char *name = name_of_address(&link->address);
    struct nlmsghdr *message = netlink_begin(&request, RTM_NEWLINKPROP, NLM_F_CREATE | NLM_F_EXCL,
                                             &(struct ifinfomsg){0}, sizeof(struct ifinfomsg));
    mnl_attr_put_strz(message, IFLA_IFNAME, link->name);
    struct nlattr *names = mnl_attr_nest_start(message, IFLA_PROP_LIST);
    mnl_attr_put_strz(message, IFLA_ALT_IFNAME, name);
    mnl_attr_nest_end(message, names);
    errno = -netlink_talk(host, message, NULL, NULL);
    return errno ? error_errno(err, "cannot reserve the address %s", address_format(&link->address).text) : 0;
}

bool wire_has(const struct address *address)
{
    autofree char *name = name_of_address(address);
    return if_nametoindex(name) != 0;
}

/* On a thread that is in the new namespace. Returns that. */
static int furnish(struct mnl_socket *host, const struct link *link, struct error *err)
{
    autoclose int namespace = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (namespace < 0)
        return error_errno(err, "cannot open " OWN_NAMESPACE);
    errno = -make_pair(host, link->name, namespace);
    if (errno)
        return error_errno(err, "cannot make the veth pair %s", link->name);

    autonetlink struct mnl_socket *inner = netlink_open(NETLINK_ROUTE, 0, err);
    if (!inner || tune_ipv6(INNER_NAME, link->address6.family, err) < 0)
        return error_result(err);
    int status = set_state(inner, if_nametoindex("lo"), true);
    errno = -(status < 0 ? status : raise_end(inner, if_nametoindex(INNER_NAME), link, true));
    return errno ? error_errno(err, "cannot set up the sandbox's end of %s", link->name)
                 : take_fd(&namespace);
}

/* A thread that could not come back would do all that follows in the wrong namespace. */
static void come_back(int home)
{
    if (setns(home, CLONE_NEWNET) < 0)
        abort();
}

int wire_make(struct link *link, struct error *err)
{
    autonetlink struct mnl_socket *host = netlink_open(NETLINK_ROUTE, 0, err);
    if (!host)
        return error_result(err);
    autoclose int home = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (home < 0 || unshare(CLONE_NEWNET) < 0)
        return error_errno(err, "cannot make a network namespace");
    autoclose int namespace = furnish(host, link, err);
    come_back(home);
    if (namespace < 0 || tune_ipv6(link->name, link->address6.family, err) < 0)
        return error_result(err);
    link->index = if_nametoindex(link->name);
    return link->index ? take_fd(&namespace) : error_errno(err, "cannot find the link %s", link->name);
}

int wire_socket_in(int namespace, int type, struct error *err)
{
    autoclose int home = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (home < 0 || setns(namespace, CLONE_NEWNET) < 0)
        return error_errno(err, "cannot enter a network namespace");
    int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int result = fd < 0 ? error_errno(err, "cannot make a socket") : fd;
    come_back(home);
    return result;
}

int wire_raise(const struct link *link, struct error *err)
{
    autonetlink struct mnl_socket *host = netlink_open(NETLINK_ROUTE, 0, err);
    if (!host)
        return error_result(err);
    errno = -raise_end(host, link->index, link, false);
    return errno ? error_errno(err, "cannot bring %s up", link->name) : 0;
}

int wire_lower(const struct link *link, struct error *err)
{
    autonetlink struct mnl_socket *host = netlink_open(NETLINK_ROUTE, 0, err);
    if (!host)
        return error_result(err);
    errno = -set_state(host, link->index, false);
    return errno && errno != ENODEV ? error_errno(err, "cannot take %s down", link->name) : 0;
}

int wire_remove(const char *name, struct error *err)
{
    autonetlink struct mnl_socket *host = netlink_open(NETLINK_ROUTE, 0, err);
    if (!host)
        return error_result(err);
    struct request request;
    struct nlmsghdr *message =
        netlink_begin(&request, RTM_DELLINK, 0, &(struct ifinfomsg){0}, sizeof(struct ifinfomsg));
    mnl_attr_put_strz(message, IFLA_IFNAME, name);
    errno = -netlink_talk(host, message, NULL, NULL);
    return errno && errno != ENODEV ? error_errno(err, "cannot remove the link %s", name) : 0;
}
