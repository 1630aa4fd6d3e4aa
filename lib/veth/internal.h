/* What the files of the veth policy share. It belongs to the loop's thread, but for what a comment names. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "lib/base/random.h"
#include "lib/dns_gate/supervisor.h"
#include "lib/veth/veth.h"

/* Every warmcell's links and tables start with these. */
#define LINK_PREFIX "wcell"
#define TRIAL_PREFIX "wctrial" /* but for the outer link of the host check */
#define TABLE_PREFIX "warmcell_"

enum {
    MAX_OPENINGS = 8192 /* for each sandbox */
};

struct mnl_socket;

/* What does not change once the policy has started, so any thread may read it. */
struct plan {
    char link_prefix[12]; /* this pool's */
    struct prefix subnet;
    struct address gateway;
    bool ipv6;
    bool tcp_guests;
    bool host_shims;
    uint16_t gate_port;
    struct address public_address; /* all zero when no client is on another host */
    unsigned first_public_port;
    unsigned last_public_port;
};

struct table {
    char name[32];
    struct nft_ctx *nft;
    struct mnl_socket *monitor;
    struct mnl_socket *log;
    warmcell_handle monitor_watch;
    warmcell_handle log_watch;
    uint16_t log_group;
    bool installed;
    bool broken; /* its links are down */
    warmcell_handle retry;
};

struct veth {
    const struct warmcell_host *host;
    struct filter *filter;
    struct plan plan;
    bool subnet_is_given;
    bool lacks_privileges; /* start() has failed for that, so there is nothing to retire */
    int64_t grace;
    struct rules private_ranges;
    struct table table;
    struct supervisor *gate;
    struct conntrack *conntrack;

    LIST_HEAD(, member) members;
    void *by_id;
    void *by_index; /* those that are live */
    void *by_slot;
    unsigned slots_tried;
    unsigned ports_tried;
};

/* An answer that the gate gave. It is remembered after it has expired, to judge the connections that it let
 * begin. */
struct lookup {
    char *name;
    struct address address;
    int64_t expires;
};

/* The newest is last. */
struct lookups {
    struct lookup *items;
    size_t count;
};

struct denials {
    struct warmcell_denial *items;
    size_t count;
    uint64_t dropped;
};

struct journal {
    size_t first_line; /* in bytes */
    size_t size;
    warmcell_handle retry; /* while it is behind */
};

/* One sandbox's network. */
struct member {
    struct link link;
    struct veth *veth;
    char id[SANDBOX_ID_LENGTH + 1];
    uint64_t slot;      /* its address's place in the subnet */
    uint64_t index_key; /* link.index, once it is live */
    bool live;          /* it is in the table, and at the gate */
    bool lingers;       /* in the table, though it is no longer live */
    int namespace;      /* descriptors, or -1 */
    int port_holder;
    uint16_t listener_port; /* of `port_holder`, when that listens for a shim on this host; else 0 */
    struct gate_sockets sockets;
    struct lookups lookups;
    int64_t spent_until;   /* its look-ups have used their share of the loop up to then */
    warmcell_handle pause; /* until they may go on */
    struct denials denials;
    struct journal journal;

    /* While it is busy, a background thread reads the link and the look-ups, and owns these. */
    bool busy;
    int result;
    struct error err;
    warmcell_op op; /* the attach or apply that is busy */
    warmcell_op detach;
    STAILQ_HEAD(, deferred) deferred;
    size_t deferred_count;
    LIST_ENTRY(member) list;
};

/* members.c */
struct member *member_find(const struct veth *veth, const char *id);
/* Only one that is live. */
struct member *member_at(const struct veth *veth, uint64_t index);
NEVER_NULL struct member *member_new(struct veth *veth, const char *id, unsigned slot);
/* Takes back a member that its journal has described. It is live then, but not yet in the table. */
int member_adopt(struct member *member, struct error *err);
/* `body` may block. The member is busy until `done`, which ends with member_rest(). */
int member_work(struct member *member, void (*body)(void *), void (*done)(void *));
void member_rest(struct member *member);
/* It changes nothing outside the process. */
void member_free(struct member *member);

/* subnet.c */
int subnet_parse(const char *text, struct prefix *subnet, struct error *err);
/* Fails when the host has a route into it, other than a warmcell's. */
int subnet_check(const struct prefix *subnet, struct error *err);
/* Takes the plan's subnet, or else chooses one, and marks it with a route that other managers see. */
int subnet_reserve(struct veth *veth, bool is_private, struct error *err);
int subnet_release(const struct veth *veth, struct error *err);
unsigned subnet_size(const struct prefix *subnet);
struct address subnet_address(const struct prefix *subnet, unsigned slot);
unsigned subnet_slot(const struct prefix *subnet, const struct address *address);
/* The IPv6 address, or range, that goes with an IPv4 one. */
struct prefix subnet_twin(struct prefix four);

/* wire.c: [any thread] */
/* Makes a namespace, joined to ours by the link, which is left down. Sets link->index. Returns the namespace.
 */
int wire_make(struct link *link, struct error *err);
/* Takes its address for as long as the link lasts. Fails when another generation of the pool has it. */
int wire_reserve(const struct link *link, struct error *err);
/* Whether any link has reserved the address. */
bool wire_has(const struct address *address);
int wire_raise(const struct link *link, struct error *err);
int wire_lower(const struct link *link, struct error *err);
/* One that is gone is no error. */
int wire_remove(const char *name, struct error *err);
/* A socket in another namespace. */
int wire_socket_in(int namespace, int type, struct error *err);
extern const uint8_t wire_sandbox_mac[6];

/* host_check.c */
int host_check_privileges(struct error *err);
int host_check_forwarding(struct error *err);
bool host_forwards_ipv6(void);
/* Sends real packets through the host, as a sandbox would. */
int host_check_firewall(const struct veth *veth, struct error *err);
int host_check_clean_up(const struct veth *veth, struct error *err);

/* table.c */
/* Replaces the table with one that holds all that is live. */
int table_install(struct veth *veth, struct error *err);
/* Adds or deletes what the guards and NAT know of a link. */
void table_enrol(const struct link *link, const char *verb, struct script *script);

/* monitor.c */
int monitor_start(struct veth *veth, struct error *err);
/* Runs a script that brings the table in line with the members. It succeeds too if the table was changed by
 * someone else, and could be put back. */
int monitor_run(struct veth *veth, struct script *script, struct error *err);
/* Once a new table is in place: cuts what began while there was none, and brings the links up. */
void monitor_reopen(struct veth *veth);

/* refusals.c */
int refusals_start(struct veth *veth, struct error *err);
void refusals_collect(struct veth *veth);

/* denials.c */
void denials_note_name(struct member *member, const char *name, uint32_t reason);
void denials_clear(struct denials *denials);

/* openings.c */
/* Adds those of the rules that name addresses. */
void openings_add_fixed(struct openings *openings, rule_list rules);
void openings_add_lookup(struct openings *openings, rule_list rules, const struct lookup *lookup);
/* After either of those. */
void openings_sort(struct openings *openings);
/* What either list has that has not expired. */
struct openings openings_merge(const struct openings *old, const struct openings *fresh, int64_t now);
/* The caller frees the steps, which point into both lists. */
struct step *openings_compare(const struct openings *before, const struct openings *after, size_t *count);
void openings_clear(struct openings *openings);
#define autoopenings __attribute__((cleanup(openings_clear)))

/* grants.c */
/* Fills an empty list with what the rules and look-ups open now, the newest look-ups first. False when some
 * found no room. */
bool grants_collect(struct openings *openings, rule_list rules, const struct lookups *lookups);
/* Takes the openings, and the rules unless they are NULL, and has the filter follow. */
int grants_replace(struct member *member, struct rules *rules, struct openings *openings,
                   struct script *script, struct error *err);

/* kept_connections.c: [any thread] It is valid for as long as the member's rules stay. */
NEVER_NULL struct kept_connections *kept_connections_new(const struct member *member);
void kept_connections_free(struct kept_connections *kept);

/* lookups.c */
void lookups_remember(struct lookups *lookups, const char *name, const struct address *address,
                      int64_t expires);
void lookups_clear(struct lookups *lookups);
/* What the gate asks. */
void lookups_judge(void *veth, const struct gate_message *request);
/* Judges the requests that wait, as far as the member is not busy and has time left. Once it is not live,
 * they all fail. */
void lookups_resume(struct member *member);

/* journal.c: what a later manager needs to take a member back. What cannot be added is written later. */
int journal_write(struct member *member, struct error *err);
void journal_add_rules(struct member *member);
void journal_add_lookups(struct member *member, const struct lookup *lookups, size_t count);
/* NULL on failure: ENODEV when it is missing or damaged, or of another subnet. */
struct member *journal_read(struct veth *veth, const char *id, struct error *err);
void journal_close(struct member *member);
void journal_remove(const struct veth *veth, const char *id);

/* conntrack.c: [any thread] */
struct connection {
    struct address source;
    struct address destination;
    struct address answerer; /* the destination after NAT */
    uint16_t protocol;
    uint16_t source_port;
    uint16_t port;
};

struct cut {
    const struct link *link;
    struct kept_connections *kept;
};

struct conntrack *conntrack_open(struct error *err);
void conntrack_close(struct conntrack *conntrack);
/* Ends the connections that each link has begun, but for those to its `kept`, and has the sandbox notice.
 * Like the next, it reads all of the kernel's table, which takes milliseconds. */
int conntrack_cut(struct conntrack *conntrack, const struct cut *cuts, size_t count, struct error *err);
/* Forgets each connection that has an end at an address for which `is_stale` holds. */
int conntrack_forget(struct conntrack *conntrack,
                     bool (*is_stale)(const void *context, const struct address *), const void *context,
                     struct error *err);

/* packet.c */
/* Reads where a packet that starts something was going. False for any other. */
bool packet_parse(const void *packet, size_t length, struct connection *connection);
/* Makes a packet that the sandbox's end of a TCP connection must answer. Returns its length. */
size_t packet_make_prod(const struct connection *connection, uint8_t packet[60]);
