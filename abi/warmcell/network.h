/* How a sandbox is attached to a network: what a policy hands to an allocator, through the core. */
#ifndef WARMCELL_NETWORK_H
#define WARMCELL_NETWORK_H

#include "plugin.h"

/* Bits, so that a plugin can declare several. More will come. */
enum {
    WARMCELL_ATTACHMENT_NONE = 1, /* loopback only */
    WARMCELL_ATTACHMENT_VETH = 2, /* a network namespace that the policy made */
    WARMCELL_ATTACHMENT_POD = 4   /* the cluster's network */
};

/* Any pointer may be NULL. */
struct warmcell_network {
    uint32_t size;
    uint32_t attachment;          /* one bit */
    const char *namespace_path;   /* the network namespace for the sandbox to join */
    const char *const *addresses; /* the sandbox's own, each with its prefix length */
    const char *const *resolvers; /* for its resolv.conf */
    const char *const *labels;    /* KEY=VALUE pairs by which the policy selects it */
    /* The kernel forwards `public_port` of the manager's host to `guest_port` of the sandbox, where the guest
     * must serve too. Both are 0 when there is no such way in, unless there is a `bootstrap_port`. */
    uint32_t public_port;
    uint32_t guest_port;
    /* On a veth, for WARMCELL_POLICY_TCP_GUESTS: the manager can reach this port of the sandbox's first
     * address, and any client on its host can reach `guest_port` there. Else 0. */
    uint32_t bootstrap_port;
    uint32_t reserved;
    /* Since 1.1, in place of forwarding: a TCP socket that listens on `public_port` of the manager's host, or
     * 0. It stays the policy's until detach(); an allocator takes a copy during create(). */
    int32_t public_listener;
    uint32_t reserved2;
};

#endif
