/* Filters with tc programs on each veth, and with maps that say what is open. */
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/param.h>

#include "lib/veth/veth.h"
#include "plugins/policies/ebpf/maps.h"
#include "plugins/policies/ebpf/programs.h"

enum {
    FLOWS_AT_ONCE = 4096
};

struct ebpf {
    struct filter filter;
    struct programs programs;
    struct ring_buffer *refusals;
    warmcell_handle watch;
};

static const struct programs *programs_of(struct filter *filter)
{
    return &CONTAINER_OF(filter, struct ebpf, filter)->programs;
}

static struct ip_address to_map(const struct address *address)
{
    struct ip_address result;
    memcpy(result.words, address->bytes, sizeof result.words);
    return result;
}

static struct opening_key key_of(const struct link *link, const struct opening *opening)
{
    return (struct opening_key){.bits = OPENING_BITS + opening->prefix.length,
                                .link = link->index,
                                .ports = {opening->first_port, opening->last_port},
                                .is_ipv6 = opening->prefix.address.family == AF_INET6,
                                .protocol = (__u8)opening->protocol,
                                .expires = opening->expires != NEVER,
                                .address = to_map(&opening->prefix.address)};
}

static int removed(int status)
{
    return status == -ENOENT ? 0 : status;
}

/* The new one comes first, so that what stays open is never closed in between. */
static int take_step(const struct programs *programs, const struct link *link, const struct step *step)
{
    struct opening_key before = step->before ? key_of(link, step->before) : (struct opening_key){0};
    struct opening_key after = step->after ? key_of(link, step->after) : (struct opening_key){0};
    __u64 until = after.expires ? (__u64)step->after->expires * 1000 : UINT64_MAX;
    int status = step->after ? bpf_map_update_elem(programs->openings, &after, &until, BPF_ANY) : 0;
    if (status == 0 && step->before && memcmp(&before, &after, sizeof before) != 0)
        status = removed(bpf_map_delete_elem(programs->openings, &before));
    return status;
}

static int set_ranges(const struct programs *programs, const struct link *link)
{
    autofree struct link_ranges *list = xcalloc(1, sizeof *list);
    for (rule_list at = rules_items(&link->rules); *at; at++) {
        struct port_range range = {(*at)->first_port, (*at)->last_port};
        __u32 i = 0;
        while (i < list->count && memcmp(&list->ranges[i], &range, sizeof range) != 0)
            i++;
        if (range.first == range.last || i < list->count)
            continue;
        if (i == MAX_RANGES)
            return -E2BIG;
        list->ranges[list->count++] = range;
    }
    return list->count ? bpf_map_update_elem(programs->ranges, &link->index, list, BPF_ANY)
                       : removed(bpf_map_delete_elem(programs->ranges, &link->index));
}

static int outcome(int status, struct error *err)
{
    errno = -status;
    return status < 0 ? error_errno(err, "cannot update a BPF map") : 0;
}

static int change(struct filter *filter, const struct link *link, const struct change *change,
                  struct script *script, struct error *err)
{
    (void)script;
    int status = 0;
    for (size_t i = 0; status == 0 && i < change->count; i++)
        status = take_step(programs_of(filter), link, &change->steps[i]);
    return outcome(status == 0 && change->old_rules ? set_ranges(programs_of(filter), link) : status, err);
}

static int attach(struct filter *filter, const struct link *link, struct error *err)
{
    const struct programs *programs = programs_of(filter);
    const struct link_value value = {.address = to_map(&link->address),
                                     .address6 = to_map(&link->address6),
                                     .gateway = to_map(&link->gateway).words[0],
                                     .guest_port =
                                         link->public_port || link->open_to_host ? htons(GUEST_PORT) : 0,
                                     .bootstrap_port = link->open_to_host ? htons(BOOTSTRAP_PORT) : 0};
    int status = set_ranges(programs, link);
    for (size_t i = 0; status == 0 && i < link->openings.count; i++)
        status = take_step(programs, link, &(struct step){.after = &link->openings.items[i]});
    if (status == 0)
        status = bpf_map_update_elem(programs->links, &link->index, &value, BPF_ANY);
    return status < 0 ? outcome(status, err) : programs_attach(programs, link->index, err);
}

/* Its flows stay until they are the oldest. No other link can match them. */
static void detach(struct filter *filter, const struct link *link)
{
    bpf_map_delete_elem(programs_of(filter)->links, &link->index);
}

static bool must_end(const struct flow_key *flow, unsigned index, const struct kept_connections *kept)
{
    struct address peer = address_make(flow->is_ipv6 ? AF_INET6 : AF_INET, flow->peer.words);
    return flow->link == index && flow->kind != FLOW_IN &&
           !(flow->kind == FLOW_OUT &&
             kept_connections_has(kept, &peer, flow->protocol, ntohs(flow->peer_port)));
}

static int cut(struct filter *filter, unsigned index, const struct kept_connections *kept, struct error *err)
{
    int flows = programs_of(filter)->flows;
    autofree struct flow_key *keys = xcalloc(FLOWS_AT_ONCE, sizeof *keys);
    autofree __u64 *values = xcalloc(FLOWS_AT_ONCE, sizeof *values);
    __u32 position = 0;
    for (int status = 0, round = 0; status != -ENOENT; round++) { /* which marks the last batch */
        __u32 count = FLOWS_AT_ONCE;
        status = bpf_map_lookup_batch(flows, round ? &position : NULL, &position, keys, values, &count, NULL);
        int failure = removed(status);
        for (__u32 i = 0; failure == 0 && i < count; i++)
            if (must_end(&keys[i], index, kept))
                failure = removed(bpf_map_delete_elem(flows, &keys[i]));
        if (failure < 0)
            return outcome(failure, err);
    }
    return 0;
}

static int refused(void *context, void *data, size_t size)
{
    const struct refusal *refusal = data;
    if (size >= sizeof *refusal)
        veth_refused(context, refusal->link, refusal->packet, MIN(refusal->length, sizeof refusal->packet));
    return 0;
}

static void collect(struct filter *filter)
{
    ring_buffer__consume(CONTAINER_OF(filter, struct ebpf, filter)->refusals);
}

static void refusals_ready(void *filter, uint32_t events)
{
    (void)events;
    collect(filter);
}

static int start(struct filter *filter, struct error *err)
{
    struct ebpf *ebpf = CONTAINER_OF(filter, struct ebpf, filter);
    const struct warmcell_host *host = filter->host;
    if (programs_load(&ebpf->programs, host, err) < 0)
        return error_result(err);
    ebpf->refusals = ring_buffer__new(ebpf->programs.refusals, refused, filter->veth, NULL);
    if (!ebpf->refusals)
        return error_errno(err, "cannot map a BPF ring buffer");
    ebpf->watch =
        host->watch(host, ring_buffer__epoll_fd(ebpf->refusals), WARMCELL_READABLE, refusals_ready, filter);
    return ebpf->watch ? 0 : error_set(err, EIO, "cannot watch a BPF ring buffer");
}

static void declare(struct filter *filter, struct script *script)
{
    (void)filter;
    script_add(script, "add rule", "allowed meta priority 0:%x accept", PASSED_PRIORITY);
}

static int retire(struct filter *filter, struct error *err)
{
    return programs_unpin(filter->host, err);
}

static void free_filter(struct filter *filter)
{
    autofree struct ebpf *ebpf = CONTAINER_OF(filter, struct ebpf, filter);
    filter->host->cancel(filter->host, ebpf->watch);
    ring_buffer__free(ebpf->refusals);
    programs_close(&ebpf->programs);
}

static int32_t ebpf_open(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    struct ebpf *ebpf = xcalloc(1, sizeof *ebpf);
    ebpf->filter = (struct filter){.start = start,
                                   .declare = declare,
                                   .attach = attach,
                                   .change = change,
                                   .cut = cut,
                                   .detach = detach,
                                   .collect = collect,
                                   .retire = retire,
                                   .free = free_filter};
    return veth_open(host, &ebpf->filter, self, failure);
}

static const struct warmcell_policy calls = {VETH_POLICY_CALLS(ebpf_open)};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_POLICY),
    .name = "ebpf",
    .version = WARMCELL_VERSION,
    .summary = "a veth for each sandbox, closed but for its allow rules, by tc programs and pinned maps",
    .calls = &calls.common,
    .options = veth_options,
};
