/* The pool's nftables table: the guards that hold whatever a sandbox's rules are, and NAT. It matches the
 * pool's links by the start of their names, so a link is closed from the moment that it exists. */
#include <unistd.h>

#include "lib/veth/internal.h"

static void declare_sets(struct script *script)
{
    for (const struct ip_words *v = ip_versions; v < ip_versions + ARRAY_SIZE(ip_versions); v++) {
        script_add(script, "add set", "sources%c { type ifname . %s_addr; }", v->digit, v->name);
        script_add(script, "add map", "ports%c { type inet_service : %s_addr . inet_service; }", v->digit,
                   v->name);
    }
    script_add(script, "add set", "noisy { type ifname; size 65535; flags dynamic, timeout; timeout 1m; }");
}

static void declare_refusal(const struct table *table, struct script *script)
{
    script_add(script, "add chain", "refuse");
    script_add(script, "add rule",
               "refuse update @noisy { iifname limit rate 200/second burst 1000 packets } "
               "log group %u snaplen 96 queue-threshold 1",
               table->log_group);
    script_add(script, "add rule", "refuse meta l4proto tcp reject with tcp reset");
    script_add(script, "add rule", "refuse reject");
}

/* Before connection tracking, so that a forged packet cannot touch another sandbox's connection. */
static void declare_source_check(const char *ours, struct script *script)
{
    script_add(script, "add chain", "source { type filter hook prerouting priority -450; }");
    script_add(script, "add rule", "source iifname != %s accept", ours);
    /* With no options, which could route it elsewhere. */
    script_add(script, "add rule", "source ip hdrlength 5 iifname . ip saddr @sources4 accept");
    script_add(script, "add rule", "source iifname . ip6 saddr @sources6 accept");
    script_add(script, "add rule", "source drop");
}

/* Before any NAT, so that it judges the address that the sandbox asked for. */
static void declare_egress(const struct plan *plan, const char *ours, struct script *script)
{
    struct prefix subnet6 = subnet_twin(plan->subnet);
    script_add(script, "add chain", "allowed");
    script_add(script, "add chain", "egress { type filter hook prerouting priority -160; }");
    script_add(script, "add rule", "egress iifname != %s accept", ours);
    /* A routing header could lead it on from an allowed address. Here fragments are joined, so none hides
     * one. */
    script_add(script, "add rule", "egress meta nfproto ipv6 exthdr rt exists drop");
    script_add(script, "add rule", "egress ct state established accept");
    script_add(script, "add rule", "egress ct state invalid,related drop");
    script_add(script, "add rule", "egress meta l4proto != { tcp, udp } goto refuse");
    script_add(script, "add rule", "egress ip daddr %s th dport 53 accept",
               address_format(&plan->gateway).text);
    script_add(script, "add rule",
               "egress fib daddr type { local, broadcast, anycast, multicast } goto refuse");
    script_add(script, "add rule", "egress ip daddr %s goto refuse", prefix_format(&plan->subnet).text);
    script_add(script, "add rule", "egress ip6 daddr %s goto refuse", prefix_format(&subnet6).text);
    script_add(script, "add rule", "egress fib daddr oifname \"" LINK_PREFIX "*\" goto refuse");
    script_add(script, "add rule", "egress jump allowed");
    script_add(script, "add rule", "egress goto refuse");
}

/* After any NAT, which the host's own rules could use to lead a sandbox back to the host or to another. */
static void declare_walls(const struct plan *plan, const char *ours, struct script *script)
{
    script_add(script, "add chain", "to_host { type filter hook input priority -10; }");
    script_add(script, "add rule", "to_host iifname != %s accept", ours);
    script_add(script, "add rule", "to_host ip daddr %s meta l4proto { tcp, udp } th dport %u accept",
               address_format(&plan->gateway).text, plan->gate_port);
    if (plan->tcp_guests) /* only answers, on a connection that the host began */
        script_add(script, "add rule",
                   "to_host tcp sport { %d, %d } ct state established ct direction reply accept", GUEST_PORT,
                   BOOTSTRAP_PORT);
    script_add(script, "add rule", "to_host goto refuse");

    script_add(script, "add chain", "from_host { type filter hook output priority -10; }");
    if (plan->tcp_guests) {
        script_add(script, "add rule", "from_host tcp dport %d accept", GUEST_PORT);
        script_add(script, "add rule", "from_host tcp dport %d meta skuid %u accept", BOOTSTRAP_PORT,
                   geteuid());
    }
    script_add(script, "add rule", "from_host oifname %s ct state new reject", ours);

    script_add(script, "add chain", "inward { type filter hook forward priority -10; }");
    script_add(script, "add rule", "inward oifname != %s accept", ours);
    script_add(script, "add rule", "inward iifname \"" LINK_PREFIX "*\" drop");
    script_add(script, "add rule", "inward ct state established,related accept");
    script_add(script, "add rule", "inward ct status dnat tcp dport %d accept", GUEST_PORT);
    script_add(script, "add rule", "inward drop");
}

static void declare_nat(const struct plan *plan, const char *ours, struct script *script)
{
    struct address_text gateway = address_format(&plan->gateway);
    script_add(script, "add chain", "arriving { type nat hook prerouting priority -110; }");
    script_add(script, "add rule",
               "arriving iifname %s ip daddr %s meta l4proto { tcp, udp } th dport 53 dnat ip to %s:%u", ours,
               gateway.text, gateway.text, plan->gate_port);
    script_add(script, "add rule", "arriving iifname \"" LINK_PREFIX "*\" return");

    const struct address *public = &plan->public_address;
    for (const struct ip_words *v = ip_versions; public->family && v < ip_versions + ARRAY_SIZE(ip_versions);
         v++) {
        if (address_is_any(public))
            script_add(script, "add rule",
                       "arriving meta nfproto %s fib daddr type local dnat %s to tcp dport map @ports%c",
                       v->name, v->ip, v->digit);
        else if (v->family == public->family)
            script_add(script, "add rule", "arriving %s daddr %s dnat %s to tcp dport map @ports%c", v->ip,
                       address_format(public).text, v->ip, v->digit);
    }

    struct prefix subnet6 = subnet_twin(plan->subnet);
    script_add(script, "add chain", "leaving { type nat hook postrouting priority 90; }");
    script_add(script, "add rule", "leaving oifname %s return", ours);
    /* Here, because only a connection's first packet comes here. */
    script_add(script, "add rule", "leaving iifname %s tcp flags syn tcp option maxseg size set rt mtu",
               ours);
    script_add(script, "add rule", "leaving ip saddr %s masquerade", prefix_format(&plan->subnet).text);
    script_add(script, "add rule", "leaving ip6 saddr %s masquerade", prefix_format(&subnet6).text);
}

void table_enrol(const struct link *link, const char *verb, struct script *script)
{
    const struct address *addresses[] = {&link->address, &link->address6};
    for (size_t i = 0; i < ARRAY_SIZE(addresses) && addresses[i]->family; i++) {
        struct address_text address = address_format(addresses[i]);
        char digit = ip_words(addresses[i]->family)->digit;
        script_add(script, verb, "sources%c { \"%s\" . %s }", digit, link->name, address.text);
        if (link->public_port)
            script_add(script, verb, "ports%c { %u : %s . %d }", digit, link->public_port, address.text,
                       GUEST_PORT);
    }
}

int table_install(struct veth *veth, struct error *err)
{
    struct filter *filter = veth->filter;
    autofree char *ours = xformat("\"%s*\"", veth->plan.link_prefix);
    autoscript struct script script = {.table = veth->table.name};
    script_add(&script, "add table", "%s", ""); /* so that there is one to delete */
    script_add(&script, "delete table", "%s", "");
    script_add(&script, "add table", "%s", "");
    declare_sets(&script);
    declare_refusal(&veth->table, &script);
    declare_source_check(ours, &script);
    declare_egress(&veth->plan, ours, &script);
    declare_walls(&veth->plan, ours, &script);
    declare_nat(&veth->plan, ours, &script);
    filter->declare(filter, &script);

    const struct member *member = NULL;
    LIST_FOREACH (member, &veth->members, list) {
        if (member->live)
            table_enrol(&member->link, "add element", &script);
        if (member->live && filter->restore)
            filter->restore(filter, &member->link, &script);
    }
    if (nft_run(veth->table.nft, &script, err) < 0)
        return error_wrap(err, "cannot install the table %s", veth->table.name);
    veth->table.installed = true;
    return 0;
}
