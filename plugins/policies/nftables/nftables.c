/* Filters with nftables. What is open is in hash sets that all sandboxes share, so a change costs the same
 * however many there are:
 *
 *   open4, open6       link . address . protocol . port
 *   ranges4, ranges6   link . address . protocol . a number for a range of ports
 *
 * Only a sandbox with a range, of addresses or of ports, has a chain of its own, with a rule for each. */
#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/veth/veth.h"

/* nft has no constants in a concatenation, but a counter modulo 1 is one. */
#define RANGE_KEY "iifname . %s daddr . meta l4proto . numgen inc mod 1"

static uint32_t range_number(uint16_t first_port, uint16_t last_port)
{
    return (uint32_t)first_port << 16 | last_port;
}

static void declare(struct filter *filter, struct script *script)
{
    (void)filter;
    for (const struct ip_words *v = ip_versions; v < ip_versions + ARRAY_SIZE(ip_versions); v++) {
        script_add(script, "add set",
                   "open%c { type ifname . %s_addr . inet_proto . inet_service; flags timeout; }", v->digit,
                   v->name);
        script_add(script, "add set", "ranges%c { typeof " RANGE_KEY "; flags timeout; }", v->digit, v->ip);
        script_add(script, "add rule", "allowed iifname . %s daddr . meta l4proto . th dport @open%c accept",
                   v->ip, v->digit);
    }
    script_add(script, "add map", "chains { type ifname : verdict; }");
    script_add(script, "add rule", "allowed iifname vmap @chains");
}

/* One command takes many elements, which is much faster than a command for each. */
struct batch {
    struct strv sets[2][2]; /* by whether it has a range of ports, and by the version of IP */
};

static void batch_add(struct batch *batch, const struct link *link, const struct opening *opening, bool timed)
{
    if (!opening || !prefix_is_single(&opening->prefix))
        return;
    bool is_range = opening->first_port != opening->last_port;
    char timeout[40] = "";
    int64_t left = opening->expires - clock_now();
    if (timed && opening->expires != NEVER)
        snprintf(timeout, sizeof timeout, " timeout %" PRId64 "s", left > 0 ? (left - 1) / SECOND + 1 : 1);
    strv_addf(&batch->sets[is_range][opening->prefix.address.family == AF_INET6], "\"%s\" . %s . %u . %u%s",
              link->name, address_format(&opening->prefix.address).text, opening->protocol,
              is_range ? range_number(opening->first_port, opening->last_port) : opening->first_port,
              timeout);
}

static void batch_write(const struct batch *batch, const char *verb, struct script *script)
{
    for (size_t is_range = 0; is_range < 2; is_range++) {
        for (size_t version = 0; version < ARRAY_SIZE(ip_versions); version++) {
            const struct strv *elements = &batch->sets[is_range][version];
            autofree char *list = text_join(strv_items(elements));
            if (elements->count)
                script_add(script, verb, "%s%c { %s }", is_range ? "ranges" : "open",
                           ip_versions[version].digit, list);
        }
    }
}

static void batch_clear(struct batch *batch)
{
    for (size_t i = 0; i < 4; i++)
        strv_clear(&batch->sets[i / 2][i % 2]);
}
#define autobatch __attribute__((cleanup(batch_clear)))

static bool has_many_addresses(const struct warmcell_rule *rule)
{
    struct prefix prefix = rule_prefix(rule);
    return !rule->name && !prefix_is_single(&prefix);
}

static bool needs_chain(const struct rules *rules)
{
    for (rule_list at = rules_items(rules); *at; at++)
        if (has_many_addresses(*at) || (*at)->first_port != (*at)->last_port)
            return true;
    return false;
}

static void add_rule(const struct link *link, const struct warmcell_rule *rule, struct script *script)
{
    autofree char *ports =
        xformat(rule->first_port == rule->last_port ? "%s dport %u" : "%s dport %u-%u",
                rule->protocol == WARMCELL_UDP ? "udp" : "tcp", rule->first_port, rule->last_port);
    struct prefix prefix = rule_prefix(rule);
    if (has_many_addresses(rule)) {
        script_add(script, "add rule", "%s %s daddr %s %s accept", link->name,
                   ip_words(prefix.address.family)->ip, prefix_format(&prefix).text, ports);
        return;
    }
    for (size_t i = 0; rule->first_port != rule->last_port && i < ARRAY_SIZE(ip_versions); i++)
        if (rule->name || prefix.address.family == ip_versions[i].family)
            script_add(script, "add rule", "%s %s " RANGE_KEY " offset %u @ranges%c accept", link->name,
                       ports, ip_versions[i].ip, range_number(rule->first_port, rule->last_port),
                       ip_versions[i].digit);
}

static void change_chain(const struct link *link, bool exists, struct script *script)
{
    bool needed = needs_chain(&link->rules);
    if (exists)
        script_add(script, "flush chain", "%s", link->name);
    if (exists && !needed) {
        script_add(script, "delete element", "chains { \"%s\" }", link->name);
        script_add(script, "delete chain", "%s", link->name);
    }
    if (needed && !exists) {
        script_add(script, "add chain", "%s", link->name);
        script_add(script, "add element", "chains { \"%s\" : jump %s }", link->name, link->name);
    }
    for (rule_list at = rules_items(&link->rules); needed && *at; at++)
        add_rule(link, *at, script);
}

static void restore(struct filter *filter, const struct link *link, struct script *script)
{
    (void)filter;
    autobatch struct batch open = {0};
    int64_t now = clock_now();
    for (size_t i = 0; i < link->openings.count; i++)
        if (link->openings.items[i].expires > now)
            batch_add(&open, link, &link->openings.items[i], true);
    batch_write(&open, "add element", script);
    change_chain(link, false, script);
}

/* Adding an element does not renew it, and deleting one that has expired would fail the transaction. */
static int change(struct filter *filter, const struct link *link, const struct change *change,
                  struct script *script, struct error *err)
{
    (void)filter, (void)err;
    autobatch struct batch perhaps_gone = {0};
    autobatch struct batch old = {0};
    autobatch struct batch fresh = {0};
    for (const struct step *step = change->steps; step < change->steps + change->count; step++) {
        if (step->before && step->before->expires != NEVER)
            batch_add(&perhaps_gone, link, step->before, false);
        batch_add(&old, link, step->before, false);
        batch_add(&fresh, link, step->after, true);
    }
    batch_write(&perhaps_gone, "add element", script);
    batch_write(&old, "delete element", script);
    batch_write(&fresh, "add element", script);
    if (change->old_rules)
        change_chain(link, needs_chain(change->old_rules), script);
    return 0;
}

static void free_filter(struct filter *filter)
{
    free(filter);
}

static int32_t nftables_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    struct filter *filter = xmalloc(sizeof *filter);
    *filter = (struct filter){.declare = declare, .restore = restore, .change = change, .free = free_filter};
    return veth_open(host, filter, self, failure);
}

static const struct warmcell_policy calls = {VETH_POLICY_CALLS(nftables_open)};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_POLICY),
    .name = "nftables",
    .version = WARMCELL_VERSION,
    .summary =
        "a veth for each sandbox, closed but for its allow rules, in an nftables table of the pool's own",
    .calls = &calls.common,
    .options = veth_options,
};
