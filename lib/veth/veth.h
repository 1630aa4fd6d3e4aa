/* A policy for the veth attachment: namespaces, addresses, NAT, the guards and the DNS gate. A plugin
 * supplies a struct filter, which passes what is open and refuses the rest, and puts VETH_POLICY_CALLS into
 * its table.
 */
#pragma once

#include <net/if.h>

#include "lib/base/clock.h"
#include "lib/rules/rules.h"
#include "lib/veth/nft.h"

/* Where a guest serves clients on other hosts. */
#define GUEST_PORT 61443
#define BOOTSTRAP_PORT 61444

/* Some ports of some addresses, which one sandbox may connect to. */
struct opening {
    struct prefix prefix;
    uint16_t protocol;
    uint16_t first_port;
    uint16_t last_port;
    int64_t expires; /* on the monotonic clock; NEVER when a rule names the address */
};

/* Sorted, and no two differ only in `expires`. */
struct openings {
    struct opening *items;
    size_t count;
};

/* What became of one opening. Either may be NULL. */
struct step {
    const struct opening *before;
    const struct opening *after;
};

struct change {
    const struct step *steps;
    size_t count;
    const struct rules *old_rules; /* NULL when the rules have stayed */
};

/* The host's end of one sandbox's veth pair. */
struct link {
    char name[IF_NAMESIZE];
    unsigned index;
    struct address address;  /* the sandbox's */
    struct address address6; /* all zero without IPv6 */
    struct address gateway;
    uint16_t public_port; /* 0 for none */
    bool open_to_host;    /* at the guest's two ports */
    struct rules rules;
    struct openings openings;
};

static inline bool link_has_address(const struct link *link, const struct address *address)
{
    return address_equal(address, &link->address) || address_equal(address, &link->address6);
}

/* Which of a sandbox's connections may go on: those that its rules allow, by address or by a name that it has
 * looked up. */
struct kept_connections;
bool kept_connections_has(const struct kept_connections *kept, const struct address *address,
                          uint16_t protocol, uint16_t port);

struct veth;

/* Calls are on the loop's thread unless they say otherwise. Those that take a script add commands for the
 * table, which then run as one transaction. Only `declare`, `change` and `free` are required. */
struct filter {
    struct veth *veth; /* these two are set by veth_open() */
    const struct warmcell_host *host;

    int (*start)(struct filter *filter, struct error *err);
    /* Fills the chain "allowed" of a new table. It sees what starts a connection and has passed the guards,
     * and what it does not accept is refused. */
    void (*declare)(struct filter *filter, struct script *script);
    /* A new table needs what the link has open. */
    void (*restore)(struct filter *filter, const struct link *link, struct script *script);
    /* [any thread] Denies all on a new link that is down, or takes over one that an earlier manager left,
     * with what it has open. */
    int (*attach)(struct filter *filter, const struct link *link, struct error *err);
    /* The link has its new rules and openings already. */
    int (*change)(struct filter *filter, const struct link *link, const struct change *change,
                  struct script *script, struct error *err);
    /* [any thread] Forgets the link's connections but for those to `kept`. */
    int (*cut)(struct filter *filter, unsigned index, const struct kept_connections *kept, struct error *err);
    /* The link is gone, and a change has closed all that it had open. */
    void (*detach)(struct filter *filter, const struct link *link);
    /* Gives the refusals that it has not reported yet to veth_refused(). */
    void (*collect)(struct filter *filter);
    /* Also with no start(). */
    int (*retire)(struct filter *filter, struct error *err);
    void (*free)(struct filter *filter);
};

/* For a filter that refuses packets itself. `packet` is the start of one, from its IP header. */
void veth_refused(struct veth *veth, unsigned index, const void *packet, size_t length);

extern const struct warmcell_option veth_options[];

/* The end of a plugin's open(). It takes the filter, also when it fails. */
int32_t veth_open(const struct warmcell_host *host, struct filter *filter, void **self,
                  struct warmcell_message *failure);

void veth_close(void *self);
int32_t veth_describe(void *self, const struct warmcell_egress *egress, struct warmcell_policy_info *info,
                      struct warmcell_message *failure);
int32_t veth_start(void *self, const struct warmcell_policy_setup *setup, struct warmcell_message *failure);
int32_t veth_reconcile(void *self, warmcell_op op, const char *const *keep);
int32_t veth_attach(void *self, warmcell_op op, const struct warmcell_attach_spec *spec);
int32_t veth_apply(void *self, warmcell_op op, const char *id, rule_list rules);
int32_t veth_denied(void *self, warmcell_op op, const char *id);
int32_t veth_detach(void *self, warmcell_op op, const char *id);
int32_t veth_retire(void *self, struct warmcell_message *failure);

#define VETH_POLICY_CALLS(open_call) \
    .common = {.size = sizeof(struct warmcell_policy), .open = (open_call), .close = veth_close}, \
    .describe = veth_describe, .start = veth_start, .reconcile = veth_reconcile, .attach = veth_attach, \
    .apply = veth_apply, .denied = veth_denied, .detach = veth_detach, .retire = veth_retire
