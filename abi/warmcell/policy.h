/* A policy decides what a sandbox can reach. It fails closed, also when the manager is killed: whatever goes
 * wrong may shut a way, and never opens one. It never blocks the loop, and the core owns all deadlines. */
#ifndef WARMCELL_POLICY_H
#define WARMCELL_POLICY_H

#include "host.h"
#include "network.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a rule names. Bits, so that a policy can declare those that it enforces. */
enum {
    WARMCELL_RULE_NAME = 1,       /* exactly `name` */
    WARMCELL_RULE_SUBDOMAINS = 2, /* any name below `name`, but not `name` itself */
    WARMCELL_RULE_IPV4 = 4,       /* `address` and `prefix_length` */
    WARMCELL_RULE_IPV6 = 8
};

enum {
    WARMCELL_TCP = 6,
    WARMCELL_UDP = 17
};

/* One range of ports of one host. A rule that was written with no port arrives as two: TCP 80 and TCP 443. */
struct warmcell_rule {
    uint32_t size;
    uint32_t kind;
    const char *text;    /* the normal form of what the user wrote, for messages */
    const char *name;    /* lower case, with no "*." and no final dot; NULL for an address */
    uint8_t address[16]; /* network byte order; IPv4 uses the first four */
    uint16_t prefix_length;
    uint16_t protocol;
    uint16_t first_port;
    uint16_t last_port;
};

/* A pool's `egress` group. Each list of rules, here and below, ends with NULL. The core checks claims against
 * `permit`. Of `private_ranges`, only the addresses count. */
struct warmcell_egress {
    uint32_t size;
    uint32_t reserved;
    const struct warmcell_rule *const *always;
    const struct warmcell_rule *const *permit;
    const struct warmcell_rule *const *private_ranges; /* allowed names may resolve into these */
};

/* The core zeroes it and sets `size`. */
struct warmcell_policy_info {
    uint32_t size;
    uint32_t attachments; /* required: those that it can guard */
    uint32_t rule_kinds;  /* those that it can enforce */
    uint32_t reserved;
};

enum {
    /* The manager serves one process, beside any others on the host: take no fixed name or address. */
    WARMCELL_POLICY_PRIVATE = 1,
    /* The allocator has WARMCELL_ALLOCATOR_TCP, so this host must reach each guest's two ports. */
    WARMCELL_POLICY_TCP_GUESTS = 2,
    /* Since 1.1. The allocator has WARMCELL_ALLOCATOR_HOST_SHIMS, so give a `public_listener` and forward
     * nothing. If you give none, the core opens one on a port of the kernel's choice. */
    WARMCELL_POLICY_HOST_SHIMS = 4
};

struct warmcell_policy_setup {
    uint32_t size;
    uint32_t flags;
    const char *plugin_dir; /* where the installed plugins are, and any programs that come with them */
    /* The numeric address, perhaps a wildcard, at which the manager serves other hosts; else NULL. */
    const char *public_address;
};

struct warmcell_attach_spec {
    uint32_t size;
    uint32_t attachment; /* one that both this policy and the pool's allocator declared */
    const char *id;
};

enum {
    WARMCELL_DENIED_NO_RULE = 0,
    WARMCELL_DENIED_PRIVATE = 1,  /* an allowed name resolved to an address outside `private_ranges` */
    WARMCELL_DENIED_FORBIDDEN = 2 /* no rule can allow it */
};

struct warmcell_denial {
    uint32_t size;
    uint16_t protocol; /* 0, with port 0, for a look-up of a name */
    uint16_t port;
    const char *host; /* a name or an address */
    uint64_t count;
    uint32_t reason;
    uint32_t reserved;
    const char *name; /* for an address: a name that the sandbox looked up to get it; may be NULL */
};

/* The result of denied(). */
struct warmcell_denials {
    uint32_t size;
    uint32_t reserved;
    const struct warmcell_denial *const *entries; /* ends with NULL */
    uint64_t dropped;                             /* refusals for which there was no room */
};

/* A call with an operation returns at once, and ends it with host->finished() or with a negative result. */
struct warmcell_policy {
    struct warmcell_calls common;

    /* [loop thread] Required. Called once, right after open() and under the same rules. */
    int32_t (*describe)(void *self, const struct warmcell_egress *egress, struct warmcell_policy_info *info,
                        struct warmcell_message *failure);

    /* [loop thread] Optional. Called before any attach() but a canary's, and again until it succeeds; the
     * pool is shut until then. Set up what the pool shares, keep the rules of the sandboxes in `keep` in
     * force, and remove all else that earlier managers left for this owner. apply(), denied() and detach()
     * may then come for a kept id, with no attach(). No result. */
    int32_t (*reconcile)(void *self, warmcell_op op, const char *const *keep);

    /* [loop thread] Required. Makes a sandbox's network, before the sandbox exists. Finishes, with a struct
     * warmcell_network, when deny-all is in force. detach() always follows. */
    int32_t (*attach)(void *self, warmcell_op op, const struct warmcell_attach_spec *spec);

    /* [loop thread] Required. Replaces the sandbox's rules, which include `always`, and cuts the connections
     * that they no longer allow. Finishes, with no result, when they are in force. After a failure the core
     * destroys the sandbox. It never comes while another apply() for the id is unfinished. */
    int32_t (*apply)(void *self, warmcell_op op, const char *id, const struct warmcell_rule *const *rules);

    /* [loop thread] Optional. Finishes with a struct warmcell_denials. */
    int32_t (*denied)(void *self, warmcell_op op, const char *id);

    /* [loop thread] Required. Called once the sandbox is destroyed. Finishes, with no result, when nothing of
     * its network is left. It may come while another operation on the id is unfinished, or for an id that is
     * gone or never was. The core repeats one that fails. */
    int32_t (*detach)(void *self, warmcell_op op, const char *id);

    /* [loop thread] Optional. Fails for a rule of a declared kind that the policy still cannot enforce, so
     * that the claim is refused before it costs a sandbox. */
    int32_t (*accepts)(void *self, const struct warmcell_rule *rule, struct warmcell_message *failure);

    /* [loop thread] Optional. Called once, before the manager listens and before reconcile(); never by
     * `warmcell check`. It may block briefly, and try things on the host. A failure stops the manager, so
     * give the fix. */
    int32_t (*start)(void *self, const struct warmcell_policy_setup *setup, struct warmcell_message *failure);

    /* [loop thread] Optional. The last call before close(), when the pool has no sandbox left: remove all
     * that this owner has on the host, whichever manager made it. It may block briefly. It also comes after
     * a start() that failed, and with no start() from a manager that only sweeps up. */
    int32_t (*retire)(void *self, struct warmcell_message *failure);
};

#ifdef __cplusplus
}
#endif
#endif
