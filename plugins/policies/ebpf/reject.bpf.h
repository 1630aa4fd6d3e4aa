/* Turns a packet into the answer that makes its sender fail at once: a TCP reset, or "port unreachable". */
#pragma once

#include <linux/pkt_cls.h>

#include "plugins/policies/ebpf/parse.bpf.h"

enum {
    HOP_LIMIT = 64,
    QUOTED = 8, /* bytes after the IP header */
};

struct icmp_header {
    __u8 type;
    __u8 code;
    __u16 checksum;
    __u32 unused;
};

static __always_inline __u16 fold(__u64 sum)
{
    sum = (sum & 0xffff) + (sum >> 16 & 0xffff);
    return (__u16) ~((sum & 0xffff) + (sum >> 16));
}

/* For IPv4 the rest of each address is zero, so one sum does for both. */
static __always_inline __u32 pseudo_header_sum(struct packet *packet, __u8 protocol, __u32 length)
{
    __u32 tail = bpf_htonl((__u32)protocol << 16 | length);
    __u32 sum = bpf_csum_diff(NULL, 0, packet->source.words, sizeof packet->source, 0);
    sum = bpf_csum_diff(NULL, 0, packet->destination.words, sizeof packet->destination, sum);
    return bpf_csum_diff(NULL, 0, &tail, sizeof tail, sum);
}

static __always_inline long store_ip_header(struct __sk_buff *skb, const struct packet *packet, __u8 protocol,
                                            __u32 length)
{
    if (packet->is_ipv6) {
        struct ipv6hdr ip = {
            .version = 6, .payload_len = bpf_htons(length), .nexthdr = protocol, .hop_limit = HOP_LIMIT};
        __builtin_memcpy(&ip.saddr, &packet->destination, sizeof ip.saddr);
        __builtin_memcpy(&ip.daddr, &packet->source, sizeof ip.daddr);
        return bpf_skb_store_bytes(skb, ETH_HLEN, &ip, sizeof ip, 0);
    }
    struct iphdr ip = {.version = 4,
                       .ihl = sizeof ip / 4,
                       .tot_len = bpf_htons(sizeof ip + length),
                       .ttl = HOP_LIMIT,
                       .protocol = protocol};
    ip.saddr = packet->destination.words[0];
    ip.daddr = packet->source.words[0];
    ip.check = fold(bpf_csum_diff(NULL, 0, (__u32 *)&ip, sizeof ip, 0));
    return bpf_skb_store_bytes(skb, ETH_HLEN, &ip, sizeof ip, 0);
}

static __always_inline int send_back(struct __sk_buff *skb, const struct packet *packet, __u8 protocol,
                                     const void *payload, __u32 length)
{
    __u8 macs[2 * ETH_ALEN];
    __u32 payload_at = ETH_HLEN + (packet->is_ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr));
    if (bpf_skb_load_bytes(skb, 0, macs, sizeof macs) < 0 ||
        bpf_skb_change_tail(skb, payload_at + length, 0) < 0 ||
        bpf_skb_store_bytes(skb, 0, macs + ETH_ALEN, ETH_ALEN, 0) < 0 ||
        bpf_skb_store_bytes(skb, ETH_ALEN, macs, ETH_ALEN, 0) < 0 ||
        store_ip_header(skb, packet, protocol, length) < 0 ||
        bpf_skb_store_bytes(skb, payload_at, payload, length, 0) < 0)
        return TC_ACT_SHOT;
    return (int)bpf_redirect(skb->ifindex, 0);
}

static __always_inline int send_reset(struct __sk_buff *skb, struct packet *packet)
{
    const struct tcp_header *theirs = &packet->transport;
    if (theirs->flags & TCP_RST)
        return TC_ACT_SHOT;
    struct tcp_header reset = {
        .source = theirs->destination, .destination = theirs->source, .offset = sizeof reset / 4 << 4};
    if (theirs->flags & TCP_ACK) {
        reset.flags = TCP_RST;
        reset.sequence = theirs->acknowledged;
    } else {
        reset.flags = TCP_RST | TCP_ACK;
        reset.acknowledged = bpf_htonl(bpf_ntohl(theirs->sequence) + 1);
    }
    reset.checksum = fold(bpf_csum_diff(NULL, 0, (__u32 *)&reset, sizeof reset,
                                        pseudo_header_sum(packet, IPPROTO_TCP, sizeof reset)));
    return send_back(skb, packet, IPPROTO_TCP, &reset, sizeof reset);
}

static __always_inline int send_unreachable(struct __sk_buff *skb, struct packet *packet)
{
    struct {
        struct icmp_header header;
        __u8 quote[sizeof(struct ipv6hdr) + QUOTED];
    } error = {.header = {.type = packet->is_ipv6 ? 1 : 3, .code = packet->is_ipv6 ? 4 : 3}};
    if (packet->is_ipv6) {
        if (bpf_skb_load_bytes(skb, ETH_HLEN, error.quote, sizeof error.quote) < 0)
            return TC_ACT_SHOT;
        error.header.checksum = fold(bpf_csum_diff(NULL, 0, (__u32 *)&error, sizeof error,
                                                   pseudo_header_sum(packet, IPPROTO_ICMPV6, sizeof error)));
        return send_back(skb, packet, IPPROTO_ICMPV6, &error, sizeof error);
    }
    if (bpf_skb_load_bytes(skb, ETH_HLEN, error.quote, sizeof(struct iphdr) + QUOTED) < 0)
        return TC_ACT_SHOT;
    error.header.checksum = fold(bpf_csum_diff(NULL, 0, (__u32 *)&error, sizeof error, 0));
    return send_back(skb, packet, IPPROTO_ICMP, &error, sizeof error.header + sizeof(struct iphdr) + QUOTED);
}

/* No error answers an error, or a packet to a group. */
static __always_inline int reject(struct __sk_buff *skb, struct packet *packet)
{
    __u8 first_of_address = bpf_ntohl(packet->destination.words[0]) >> 24;
    __u8 icmp_type = bpf_ntohs(packet->transport.source) >> 8;
    if (first_of_address >= (packet->is_ipv6 ? 0xff : 224) ||
        (packet->protocol == IPPROTO_ICMP && icmp_type != 8) ||
        (packet->protocol == IPPROTO_ICMPV6 && icmp_type != 128))
        return TC_ACT_SHOT;
    return packet->protocol == IPPROTO_TCP ? send_reset(skb, packet) : send_unreachable(skb, packet);
}
