/* The tc programs on the host's end of each veth. They call no helper that is only for GPL programs. */
#include "plugins/policies/ebpf/reject.bpf.h"

#define NANOSECONDS 1000000000ULL
#define UDP_IDLE (120 * NANOSECONDS)
#define REPORT_WINDOW (5 * NANOSECONDS)

enum {
    REPORTS_PER_WINDOW = 1000
};

#define MAP(map_type, key_type, value_type, most, flags) \
    struct { \
        __uint(type, map_type); \
        __uint(key_size, sizeof(key_type)); \
        __uint(value_size, sizeof(value_type)); \
        __uint(max_entries, most); \
        __uint(map_flags, flags); \
        __uint(pinning, LIBBPF_PIN_BY_NAME); \
    }

MAP(BPF_MAP_TYPE_HASH, __u32, struct link_value, MAX_LINKS, BPF_F_NO_PREALLOC) links SEC(".maps");
MAP(BPF_MAP_TYPE_HASH, __u32, struct link_ranges, MAX_LINKS, BPF_F_NO_PREALLOC) ranges SEC(".maps");
MAP(BPF_MAP_TYPE_LPM_TRIE, struct opening_key, __u64, 1 << 24, BPF_F_NO_PREALLOC) openings SEC(".maps");
MAP(BPF_MAP_TYPE_LRU_HASH, struct flow_key, __u64, 1 << 16, 0) flows SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 20);
} refusals SEC(".maps");

static __always_inline bool same_address(const struct ip_address *left, const struct ip_address *right)
{
    return !((left->words[0] ^ right->words[0]) | (left->words[1] ^ right->words[1]) |
             (left->words[2] ^ right->words[2]) | (left->words[3] ^ right->words[3]));
}

static __always_inline bool has_opening(struct opening_key *key, __u64 now)
{
    key->expires = 0;
    if (bpf_map_lookup_elem(&openings, key))
        return true;
    key->expires = 1;
    const __u64 *until = bpf_map_lookup_elem(&openings, key);
    return until && now < *until;
}

static __always_inline bool is_open(__u32 link, const struct packet *packet, __u64 now)
{
    __u16 port = bpf_ntohs(packet->transport.destination);
    struct opening_key key = {.bits = OPENING_BITS + (packet->is_ipv6 ? 128 : 32),
                              .link = link,
                              .ports = {port, port},
                              .is_ipv6 = packet->is_ipv6,
                              .protocol = packet->protocol,
                              .address = packet->destination};
    if (has_opening(&key, now))
        return true;
    const struct link_ranges *list = bpf_map_lookup_elem(&ranges, &link);
    if (!list)
        return false;
    for (__u32 i = 0; i < MAX_RANGES && i < list->count; i++) {
        key.ports = list->ranges[i];
        if (key.ports.first <= port && port <= key.ports.last && has_opening(&key, now))
            return true;
    }
    return false;
}

static __always_inline struct flow_key fragment_key(__u32 link, const struct packet *packet)
{
    return (struct flow_key){.link = link,
                             .peer = packet->destination,
                             .own_port = packet->fragment_id >> 16,
                             .peer_port = packet->fragment_id,
                             .is_ipv6 = packet->is_ipv6,
                             .protocol = packet->protocol,
                             .kind = FLOW_FRAGMENT};
}

static __always_inline bool is_guests(const struct link_value *link, __u16 port)
{
    return port && (port == link->guest_port || port == link->bootstrap_port);
}

/* A flow goes on after its opening has expired. A SYN never belongs to one. */
static __always_inline bool may_pass(__u32 index, const struct link_value *link, const struct packet *packet)
{
    const struct tcp_header *transport = &packet->transport;
    bool is_tcp = packet->protocol == IPPROTO_TCP;
    if (!is_tcp && packet->protocol != IPPROTO_UDP)
        return false;
    bool from_guest = is_tcp && is_guests(link, transport->source);
    if (!from_guest && !packet->is_ipv6 && packet->destination.words[0] == link->gateway)
        return transport->destination == bpf_htons(53);

    struct flow_key key = {.link = index,
                           .peer = packet->destination,
                           .own_port = transport->source,
                           .peer_port = transport->destination,
                           .is_ipv6 = packet->is_ipv6,
                           .protocol = packet->protocol,
                           .kind = from_guest ? FLOW_IN : FLOW_OUT};
    bool begins = is_tcp && (transport->flags & (TCP_SYN | TCP_ACK)) == TCP_SYN;
    __u64 *seen = begins ? NULL : bpf_map_lookup_elem(&flows, &key);
    if (seen && is_tcp)
        return true;
    __u64 now = bpf_ktime_get_ns();
    if (seen && now < *seen + UDP_IDLE) {
        *seen = now;
        return true;
    }
    if (key.kind == FLOW_IN || !is_open(index, packet, now))
        return false;
    bpf_map_update_elem(&flows, &key, &now, BPF_ANY);
    return true;
}

static __always_inline void report(struct __sk_buff *skb, struct link_value *link)
{
    __u64 now = bpf_ktime_get_ns();
    if (now > link->window_start + REPORT_WINDOW) {
        link->window_start = now;
        link->reported = 0;
    }
    struct refusal *refusal =
        link->reported++ < REPORTS_PER_WINDOW ? bpf_ringbuf_reserve(&refusals, sizeof *refusal, 0) : NULL;
    if (!refusal)
        return;
    __u64 length = skb->len - ETH_HLEN;
    asm volatile("" : "+r"(length)); /* so that the bounds are checked on the register that is passed */
    if (length > REFUSAL_BYTES)
        length = REFUSAL_BYTES;
    refusal->link = skb->ifindex;
    refusal->length = length && bpf_skb_load_bytes(skb, ETH_HLEN, refusal->packet, length) == 0 ? length : 0;
    bpf_ringbuf_submit(refusal, 0);
}

int from_sandbox(struct __sk_buff *skb);
int to_sandbox(struct __sk_buff *skb);

SEC("tc")
int from_sandbox(struct __sk_buff *skb)
{
    __u32 index = skb->ifindex;
    struct link_value *link = bpf_map_lookup_elem(&links, &index);
    struct packet packet = {0};
    if (link && skb->protocol == bpf_htons(ETH_P_ARP))
        return TC_ACT_OK;
    if (!link || !parse(skb, &packet) || !packet.source.words[0] ||
        !same_address(&packet.source, packet.is_ipv6 ? &link->address6 : &link->address))
        return TC_ACT_SHOT;

    struct flow_key fragments = fragment_key(index, &packet);
    if (packet.is_later_fragment && !bpf_map_lookup_elem(&flows, &fragments))
        return TC_ACT_SHOT;
    if (!packet.is_later_fragment && !may_pass(index, link, &packet)) {
        report(skb, link);
        return reject(skb, &packet);
    }
    if (packet.more_fragments && !packet.is_later_fragment)
        bpf_map_update_elem(&flows, &fragments, &(__u64){0}, BPF_ANY);
    skb->priority = PASSED_PRIORITY;
    return TC_ACT_OK;
}

/* It stops nothing. It notes the guest's clients, so that the guest can answer them. */
SEC("tc")
int to_sandbox(struct __sk_buff *skb)
{
    __u32 index = skb->ifindex;
    const struct link_value *link = bpf_map_lookup_elem(&links, &index);
    struct packet packet = {0};
    if (!link || !link->guest_port || !parse(skb, &packet) || packet.protocol != IPPROTO_TCP ||
        !is_guests(link, packet.transport.destination) || (packet.transport.flags & TCP_RST))
        return TC_ACT_OK;
    const struct flow_key key = {.link = index,
                                 .peer = packet.source,
                                 .own_port = packet.transport.destination,
                                 .peer_port = packet.transport.source,
                                 .is_ipv6 = packet.is_ipv6,
                                 .protocol = IPPROTO_TCP,
                                 .kind = FLOW_IN};
    if (!bpf_map_lookup_elem(&flows, &key))
        bpf_map_update_elem(&flows, &key, &(__u64){0}, BPF_ANY);
    return TC_ACT_OK;
}

char program_license[] SEC("license") = "Apache-2.0";
