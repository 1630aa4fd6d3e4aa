/* The maps that the tc programs share with the plugin. A link is named by its interface index, which the
 * kernel does not use again, so an address that is used again inherits nothing. Addresses and ports are in
 * network byte order unless a comment says otherwise. */
#pragma once

#include <linux/types.h>

/* What the program leaves in the priority of each packet that it passes. The pool's nftables table refuses a
 * packet without it, so removing the program opens nothing. No sandbox can set it: a veth clears it. */
#define PASSED_PRIORITY 0x7763

enum {
    MAX_LINKS = 65536,
    MAX_RANGES = 2048, /* a pool's `always` and a claim's rules */
    REFUSAL_BYTES = 96,
};

/* IPv4 has the first word. */
struct ip_address {
    __u32 words[4];
};

struct link_value {
    struct ip_address address;
    struct ip_address address6;
    __u32 gateway;
    __u16 guest_port; /* each 0 when nobody may connect to it */
    __u16 bootstrap_port;
    __u64 window_start; /* refusals are reported at a limited rate */
    __u64 reported;
};

/* In host byte order. */
struct port_range {
    __u16 first;
    __u16 last;
};

/* The ranges of ports that a link's rules have. A look-up of an opening needs the exact one. */
struct link_ranges {
    __u32 count;
    struct port_range ranges[MAX_RANGES];
};

/* In an LPM trie, whose value is when it expires, in nanoseconds of the monotonic clock. */
struct opening_key {
    __u32 bits; /* OPENING_BITS and the length of the address's prefix */
    __u32 link;
    struct port_range ports;
    __u8 is_ipv6;
    __u8 protocol;
    __u8 expires; /* apart, so that an address that has expired cannot hide a range that holds it */
    __u8 reserved;
    struct ip_address address;
};
#define OPENING_BITS 96

enum {
    FLOW_OUT,      /* the sandbox began it */
    FLOW_IN,       /* a client of its guest did */
    FLOW_FRAGMENT, /* the rest of a datagram whose start has passed; the ports hold its id */
};

/* Its value is when it last had a packet, which is kept up only for UDP. */
struct flow_key {
    __u32 link;
    struct ip_address peer;
    __u16 own_port;
    __u16 peer_port;
    __u8 is_ipv6;
    __u8 protocol;
    __u8 kind;
    __u8 reserved;
};

struct refusal {
    __u32 link;
    __u32 length;
    __u8 packet[REFUSAL_BYTES];
};
