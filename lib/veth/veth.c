/* The policy's options, and its life from open() to close(). */
#include "lib/base/path.h"
#include "lib/plugin/report.h"
#include "lib/veth/internal.h"
#include "lib/veth/netlink.h"

const struct warmcell_option veth_options[] = {
    {.name = "resolver",
     .type = WARMCELL_OPTION_STRING,
     .help = "where allowed names are looked up: ADDRESS or ADDRESS:PORT; by default the host's resolvers"},
    {.name = "subnet",
     .type = WARMCELL_OPTION_STRING,
     .help =
         "the sandboxes' addresses, an IPv4 range that the host has no route into; by default a free /20 of "
         "198.18.0.0/15"},
    {.name = "ipv6",
     .type = WARMCELL_OPTION_BOOL,
     .default_value = "true",
     .help = "give sandboxes IPv6 too, if the host forwards it"},
    {.name = "grace",
     .type = WARMCELL_OPTION_DURATION,
     .default_value = "10s",
     .minimum = SECOND,
     .maximum = DAY,
     .help = "how long an answer's addresses stay open past its TTL"},
    {.name = "lookups_per_second",
     .type = WARMCELL_OPTION_INTEGER,
     .default_value = "200",
     .minimum = 1,
     .maximum = 100000,
     .help = "for each sandbox; more have to wait"},
    {.name = "gate_port",
     .type = WARMCELL_OPTION_INTEGER,
     .default_value = "453",
     .minimum = 1,
     .maximum = 1023,
     .help = "the host's port for the DNS gate; change it if a program listens there on every address"},
    {.name = "ports",
     .type = WARMCELL_OPTION_STRING,
     .default_value = "20000-29999",
     .help = "when the manager listens on TCP: the host's ports that are forwarded to guests, one for each"},
    {.name = "check_firewall",
     .type = WARMCELL_OPTION_BOOL,
     .default_value = "true",
     .help = "refuse to start if the host's own firewall drops a trial packet"},
    {0},
};

static int parse_ports(const char *text, struct plan *plan, struct error *err)
{
    const char *dash = strchr(text, '-');
    if (!dash || !decimal_parse(text, (size_t)(dash - text), UINT16_MAX, &plan->first_public_port) ||
        !decimal_parse(dash + 1, strlen(dash + 1), UINT16_MAX, &plan->last_public_port) ||
        !plan->first_public_port || plan->first_public_port > plan->last_public_port)
        return error_set(err, EINVAL, "ports: \"%s\" is not FIRST-LAST, like 20000-29999", text);
    return 0;
}

static int read_options(struct veth *veth, struct error *err)
{
    const struct warmcell_host *host = veth->host;
    const char *subnet = host->option_string(host, "subnet");
    const char *resolver = host->option_string(host, "resolver");
    if (resolver && !endpoint_parse(resolver, &(struct address){0}, &(uint16_t){0}))
        return error_set(err, EINVAL, "resolver: \"%s\" is not ADDRESS or ADDRESS:PORT, like 192.0.2.53",
                         resolver);
    veth->subnet_is_given = subnet;
    veth->grace = host->option_integer(host, "grace");
    veth->plan.gate_port = (uint16_t)host->option_integer(host, "gate_port");
    if (subnet &&
        (subnet_parse(subnet, &veth->plan.subnet, err) < 0 || subnet_check(&veth->plan.subnet, err) < 0))
        return error_result(err);
    return parse_ports(host->option_string(host, "ports"), &veth->plan, err);
}

int32_t veth_open(const struct warmcell_host *host, struct filter *filter, void **self,
                  struct warmcell_message *failure)
{
    struct veth *veth = *self = xcalloc(1, sizeof *veth);
    veth->host = filter->host = host;
    veth->filter = filter;
    filter->veth = veth;
    snprintf(veth->plan.link_prefix, sizeof veth->plan.link_prefix, LINK_PREFIX "%s", host->owner + 10);
    snprintf(veth->table.name, sizeof veth->table.name, TABLE_PREFIX "%s", host->owner);

    struct error err;
    if (read_options(veth, &err) == 0)
        return 0;
    veth_close(veth);
    return report_failure(failure, &err);
}

void veth_close(void *self)
{
    struct veth *veth = self;
    while (!LIST_EMPTY(&veth->members))
        member_free(LIST_FIRST(&veth->members));
    supervisor_stop(veth->gate);
    conntrack_close(veth->conntrack);
    veth->host->cancel(veth->host, veth->table.monitor_watch);
    veth->host->cancel(veth->host, veth->table.log_watch);
    netlink_close_at(&veth->table.monitor);
    netlink_close_at(&veth->table.log);
    nft_close(veth->table.nft);
    rules_clear(&veth->private_ranges);
    veth->filter->free(veth->filter);
    free(veth);
}

int32_t veth_describe(void *self, const struct warmcell_egress *egress, struct warmcell_policy_info *info,
                      struct warmcell_message *failure)
{
    (void)failure;
    rules_extend(&((struct veth *)self)->private_ranges, egress->private_ranges);
    info->attachments = WARMCELL_ATTACHMENT_VETH;
    info->rule_kinds =
        WARMCELL_RULE_NAME | WARMCELL_RULE_SUBDOMAINS | WARMCELL_RULE_IPV4 | WARMCELL_RULE_IPV6;
    return 0;
}

static int start_gate(struct veth *veth, const char *plugin_dir, struct error *err)
{
    const struct warmcell_host *host = veth->host;
    autofree char *program = path_join(plugin_dir, "gate/warmcell-gate");
    const struct supervisor_setup setup = {.host = host,
                                           .program = program,
                                           .resolver = host->option_string(host, "resolver"),
                                           .rate = (unsigned)host->option_integer(host, "lookups_per_second"),
                                           .judge = lookups_judge,
                                           .context = veth};
    veth->gate = supervisor_start(&setup, err);
    return veth->gate ? 0 : error_result(err);
}

static int check_host(struct veth *veth, const struct warmcell_policy_setup *setup, struct error *err)
{
    const struct warmcell_host *host = veth->host;
    struct plan *plan = &veth->plan;
    plan->ipv6 = host->option_integer(host, "ipv6") && host_forwards_ipv6();
    plan->tcp_guests = setup->flags & WARMCELL_POLICY_TCP_GUESTS;
    plan->host_shims = setup->flags & WARMCELL_POLICY_HOST_SHIMS;
    if (setup->public_address && !address_parse(setup->public_address, &plan->public_address))
        return error_set(err, EINVAL, "%s is not an address", setup->public_address);
    if (plan->public_address.family == AF_INET6 && !plan->ipv6)
        return error_set(
            err, ENETUNREACH,
            "the manager listens on IPv6, so sandboxes need it too: leave the policy's `ipv6` on, and "
            "run `sysctl -w net.ipv6.conf.all.forwarding=1`; or listen on IPv4");
    if (host_check_forwarding(err) < 0 || !(veth->table.nft = nft_open(err)) ||
        subnet_reserve(veth, setup->flags & WARMCELL_POLICY_PRIVATE, err) < 0)
        return error_result(err);
    return host->option_integer(host, "check_firewall") ? host_check_firewall(veth, err) : 0;
}

int32_t veth_start(void *self, const struct warmcell_policy_setup *setup, struct warmcell_message *failure)
{
    struct veth *veth = self;
    struct filter *filter = veth->filter;
    struct error err;
    veth->lacks_privileges = host_check_privileges(&err) < 0;
    if (veth->lacks_privileges || check_host(veth, setup, &err) < 0 ||
        !(veth->conntrack = conntrack_open(&err)) || refusals_start(veth, &err) < 0 ||
        monitor_start(veth, &err) < 0 || (filter->start && filter->start(filter, &err) < 0) ||
        start_gate(veth, setup->plugin_dir, &err) < 0)
        return report_failure(failure, &err);
    autofree char *message = xformat("subnet %s, %s IPv6, table %s", prefix_format(&veth->plan.subnet).text,
                                     veth->plan.ipv6 ? "with" : "without", veth->table.name);
    veth->host->log(veth->host, WARMCELL_LOG_INFO, message);
    return 0;
}
