/* Reads what the filter needs of a packet. */
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "plugins/policies/ebpf/maps.h"

enum {
    TCP_SYN = 2,
    TCP_RST = 4,
    TCP_ACK = 16,
};

/* UDP's header starts the same. */
struct tcp_header {
    __u16 source;
    __u16 destination;
    __u32 sequence;
    __u32 acknowledged;
    __u8 offset;
    __u8 flags;
    __u16 window;
    __u16 checksum;
    __u16 urgent;
};

struct packet {
    struct ip_address source;
    struct ip_address destination;
    struct tcp_header transport; /* of anything but TCP, only the first four bytes */
    __u32 transport_at;
    __u32 fragment_id;
    __u8 is_ipv6;
    __u8 protocol;
    bool more_fragments;
    bool is_later_fragment;
};

static __always_inline bool parse_ipv4(struct __sk_buff *skb, struct packet *packet)
{
    struct iphdr ip;
    if (bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof ip) < 0 || ip.version != 4 || ip.ihl != sizeof ip / 4)
        return false; /* options could route it elsewhere */
    packet->source.words[0] = ip.saddr;
    packet->destination.words[0] = ip.daddr;
    packet->protocol = ip.protocol;
    packet->transport_at = ETH_HLEN + sizeof ip;
    packet->fragment_id = ip.id;
    packet->more_fragments = bpf_ntohs(ip.frag_off) & 0x2000;
    packet->is_later_fragment = bpf_ntohs(ip.frag_off) & 0x1fff;
    return true;
}

/* Any extension header but that of a fragment counts as a protocol that is not allowed. */
static __always_inline bool parse_ipv6(struct __sk_buff *skb, struct packet *packet)
{
    struct ipv6hdr ip;
    struct {
        __u8 next;
        __u8 reserved;
        __u16 offset;
        __u32 id;
    } fragment;
    if (bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof ip) < 0 || ip.version != 6)
        return false;
    __builtin_memcpy(&packet->source, &ip.saddr, sizeof ip.saddr);
    __builtin_memcpy(&packet->destination, &ip.daddr, sizeof ip.daddr);
    packet->is_ipv6 = 1;
    packet->protocol = ip.nexthdr;
    packet->transport_at = ETH_HLEN + sizeof ip;
    if (ip.nexthdr != IPPROTO_FRAGMENT)
        return true;
    if (bpf_skb_load_bytes(skb, packet->transport_at, &fragment, sizeof fragment) < 0)
        return false;
    packet->protocol = fragment.next;
    packet->transport_at += sizeof fragment;
    packet->fragment_id = fragment.id;
    packet->more_fragments = bpf_ntohs(fragment.offset) & 1;
    packet->is_later_fragment = bpf_ntohs(fragment.offset) & 0xfff8;
    return true;
}

/* `packet` is zero to begin with. */
static __always_inline bool parse(struct __sk_buff *skb, struct packet *packet)
{
    if (skb->protocol == bpf_htons(ETH_P_IP)
            ? !parse_ipv4(skb, packet)
            : skb->protocol != bpf_htons(ETH_P_IPV6) || !parse_ipv6(skb, packet))
        return false;
    if (packet->is_later_fragment)
        return true;
    if (packet->protocol == IPPROTO_TCP)
        return bpf_skb_load_bytes(skb, packet->transport_at, &packet->transport, sizeof packet->transport) ==
               0;
    return bpf_skb_load_bytes(skb, packet->transport_at, &packet->transport, 4) == 0;
}
