/* Whether this host can carry sandboxes' traffic, and if not, the commands that fix it. */
#include <arpa/inet.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/plugin/child.h"
#include "lib/veth/internal.h"

enum {
    TRIES = 25,
    TIMEOUT_MS = 20, /* for each */
    TRIAL_PORT = 443,
};

int host_check_privileges(struct error *err)
{
    const uint32_t needed =
        CAP_TO_MASK(CAP_NET_ADMIN) | CAP_TO_MASK(CAP_NET_RAW) | CAP_TO_MASK(CAP_SYS_ADMIN);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {{0}};
    if (geteuid() == 0 && syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & needed) == needed)
        return 0;
    return error_set(
        err, EPERM,
        "a network for sandboxes needs root, with CAP_NET_ADMIN, CAP_NET_RAW and CAP_SYS_ADMIN, to make "
        "links and firewall rules; use sudo, or a manager that root has started");
}

static bool is_on(const char *setting)
{
    autofree char *value = read_file(setting, 16, NULL);
    return value && value[0] != '0';
}

int host_check_forwarding(struct error *err)
{
    if (is_on("/proc/sys/net/ipv4/ip_forward"))
        return 0;
    return error_set(
        err, ENETUNREACH,
        "the host has IP forwarding off; turn it on with `sysctl -w net.ipv4.ip_forward=1`, and put "
        "net.ipv4.ip_forward=1 into a file in /etc/sysctl.d to keep it on");
}

bool host_forwards_ipv6(void)
{
    return is_on("/proc/sys/net/ipv6/conf/all/forwarding");
}

/* The one inside is named as a sandbox's link is, and the other is not. No table of ours guards either. */
static struct link trial_link(const struct veth *veth, bool is_outside)
{
    struct link link = {.gateway = veth->plan.gateway};
    snprintf(link.name, sizeof link.name, "%s%.8s", is_outside ? TRIAL_PREFIX : LINK_PREFIX "-t",
             veth->host->owner);
    return link;
}

int host_check_clean_up(const struct veth *veth, struct error *err)
{
    if (wire_remove(trial_link(veth, false).name, err) < 0)
        return error_result(err);
    return wire_remove(trial_link(veth, true).name, err);
}

/* Returns a UDP socket behind the link. The namespace and the link go when that is closed. */
static int open_trial(struct link *link, struct error *err)
{
    autoclose int namespace = wire_make(link, err);
    return namespace < 0 || wire_raise(link, err) < 0 ? error_result(err)
                                                      : wire_socket_in(namespace, SOCK_DGRAM, err);
}

/* Whether a datagram gets to the server, and its answer back. */
static bool passes(int client, int server, const struct address *address, uint16_t port)
{
    struct sockaddr_storage name;
    socklen_t length = endpoint_to_socket(address, port, &name);
    for (int i = 0; i < TRIES; i++) {
        struct sockaddr_storage sender;
        socklen_t sender_length = sizeof sender;
        uint16_t echo = 0;
        sendto(client, &port, sizeof port, 0, (struct sockaddr *)&name, length);
        if (wait_readable(server, TIMEOUT_MS) &&
            recvfrom(server, &echo, sizeof echo, 0, (struct sockaddr *)&sender, &sender_length) > 0 &&
            sendto(server, &echo, sizeof echo, 0, (struct sockaddr *)&sender, sender_length) > 0 &&
            wait_readable(client, TIMEOUT_MS) && recv(client, &echo, sizeof echo, 0) > 0)
            return true;
    }
    return false;
}

/* Those of the host's that may be at fault. With no chain at all, it is the legacy iptables. */
static void find_chains(const struct veth *veth, const char *hook, const char *builtin, bool with_ipv6,
                        struct strv *chains)
{
    autostrv struct strv found = {0};
    nft_find_chains(veth->table.nft, hook, TABLE_PREFIX, &found);
    for (size_t i = 0; i < found.count; i++)
        if (with_ipv6 || !text_after(found.items[i], "ip6 "))
            strv_add(chains, found.items[i]);
    if (!chains->count)
        strv_addf(chains, "ip filter %s", builtin);
}

/* The table `filter` with chains in capitals is iptables' own. NULL for any other chain. */
static const char *program_of(const char *chain, const char *builtin)
{
    autofree char *of_iptables = xformat("ip filter %s", builtin);
    autofree char *of_ip6tables = xformat("ip6 filter %s", builtin);
    return strcmp(chain, of_iptables) == 0    ? "iptables"
           : strcmp(chain, of_ip6tables) == 0 ? "ip6tables"
                                              : NULL;
}

static void add_forward_fixes(const struct veth *veth, struct strv *fixes)
{
    autostrv struct strv chains = {0};
    find_chains(veth, "forward", "FORWARD", true, &chains);
    for (size_t i = 0; i < chains.count; i++) {
        const char *program = program_of(chains.items[i], "FORWARD");
        for (const char *way = "io"; *way; way++)
            if (program)
                strv_addf(fixes, "`%s -I FORWARD -%c " LINK_PREFIX "+ -j ACCEPT`", program, *way);
            else
                strv_addf(fixes, "`nft insert rule %s %cifname '\"" LINK_PREFIX "*\"' accept`",
                          chains.items[i], *way);
    }
}

/* Only the gate's port, so that the host's firewall still guards the rest. The gate has no IPv6. */
static void add_input_fixes(const struct veth *veth, struct strv *fixes)
{
    static const char *const protocols[] = {"udp", "tcp"};
    autostrv struct strv chains = {0};
    find_chains(veth, "input", "INPUT", false, &chains);
    for (size_t i = 0; i < chains.count; i++)
        for (size_t j = 0; j < ARRAY_SIZE(protocols); j++)
            if (program_of(chains.items[i], "INPUT"))
                strv_addf(fixes, "`iptables -I INPUT -i " LINK_PREFIX "+ -p %s --dport %u -j ACCEPT`",
                          protocols[j], veth->plan.gate_port);
            else
                strv_addf(fixes, "`nft insert rule %s iifname '\"" LINK_PREFIX "*\"' %s dport %u accept`",
                          chains.items[i], protocols[j], veth->plan.gate_port);
}

static int refuse(const struct veth *veth, bool forwards, bool admits, struct error *err)
{
    autostrv struct strv fixes = {0};
    if (!forwards)
        add_forward_fixes(veth, &fixes);
    if (!admits)
        add_input_fixes(veth, &fixes);
    autofree char *list = text_join(strv_items(&fixes));
    return error_set(err, ENETUNREACH,
                     "the host's own firewall drops %s%s%s; warmcell filters its links itself, so let them "
                     "through: %s",
                     forwards ? "" : "forwarded packets", !forwards && !admits ? " and " : "",
                     admits ? "" : "look-ups on their way to the DNS gate", list);
}

static int try_paths(const struct veth *veth, struct error *err)
{
    struct link inside = trial_link(veth, false);
    struct link outside = trial_link(veth, true);
    const struct prefix *subnet = &veth->plan.subnet; /* no sandbox gets its first address, or its last */
    inside.address = subnet_address(subnet, 0);
    outside.address = subnet_address(subnet, subnet_size(subnet) - 1);
    autoclose int client = open_trial(&inside, err);
    autoclose int server = client < 0 ? client : open_trial(&outside, err);
    __attribute__((cleanup(gate_sockets_close))) struct gate_sockets gate = {-1, -1};
    if (server < 0 || gate_sockets_open(&gate, inside.name, &inside.gateway, veth->plan.gate_port, err) < 0)
        return error_result(err);
    struct sockaddr_storage name;
    if (bind(server, (struct sockaddr *)&name, endpoint_to_socket(&outside.address, TRIAL_PORT, &name)) < 0)
        return error_errno(err, "cannot bind a socket for a trial");

    bool forwards = passes(client, server, &outside.address, TRIAL_PORT);
    bool admits = passes(client, gate.udp, &inside.gateway, veth->plan.gate_port);
    return forwards && admits ? 0 : refuse(veth, forwards, admits, err);
}

int host_check_firewall(const struct veth *veth, struct error *err)
{
    return host_check_clean_up(veth, err) < 0 ? error_result(err) : try_paths(veth, err);
}
