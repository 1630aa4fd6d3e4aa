/* Hears from the kernel when anyone else changes the pool's table, as `nft flush ruleset` does. The links
 * then go down, and come up when the table is back. */
#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "lib/veth/internal.h"
#include "lib/veth/netlink.h"

#define RETRY_PAUSE SECOND

struct hearing {
    const char *table;
    bool changed;
    uint32_t sender;
};

/* In every message about a table or its content, the table's name is the first attribute. */
static void hear(const struct nlmsghdr *message, void *context)
{
    struct hearing *hearing = context;
    const struct nlattr *name = netlink_find(message, sizeof(struct nfgenmsg), NFTA_TABLE_NAME);
    if (NFNL_MSG_TYPE(message->nlmsg_type) == NFT_MSG_NEWGEN || !name ||
        mnl_attr_validate(name, MNL_TYPE_NUL_STRING) < 0 ||
        strcmp(mnl_attr_get_str(name), hearing->table) != 0)
        return;
    hearing->changed = true;
    hearing->sender = message->nlmsg_pid;
}

/* An event that was lost may have been about our table. */
static bool was_changed(struct table *table)
{
    struct hearing hearing = {.table = table->name};
    return netlink_drain(table->monitor, hear, &hearing) < 0 || hearing.changed;
}

static void give_up_on(struct member *member, const struct error *err)
{
    const struct warmcell_host *host = member->veth->host;
    host->lost(host, member->id, WARMCELL_LOST_DIED, err->text);
}

static bool is_in_use(const struct member *member)
{
    return member->live && !member->detach;
}

static int cut_unallowed(const struct veth *veth, struct error *err)
{
    autofree struct cut *cuts = NULL;
    size_t count = 0;
    const struct member *member = NULL;
    LIST_FOREACH (member, &veth->members, list) {
        if (!is_in_use(member))
            continue;
        cuts = xrealloc(cuts, count + 1, sizeof *cuts);
        cuts[count++] = (struct cut){&member->link, kept_connections_new(member)};
    }
    int result = conntrack_cut(veth->conntrack, cuts, count, err);
    for (size_t i = 0; i < count; i++)
        kept_connections_free(cuts[i].kept);
    return result;
}

void monitor_reopen(struct veth *veth)
{
    struct error err;
    bool is_safe = cut_unallowed(veth, &err) == 0;
    struct member *member = NULL;
    LIST_FOREACH (member, &veth->members, list)
        if (is_in_use(member) && (!is_safe || wire_raise(&member->link, &err) < 0))
            give_up_on(member, &err);
}

static void try_again(void *context);

static int mend(struct veth *veth, struct error *err)
{
    const struct warmcell_host *host = veth->host;
    host->cancel(host, veth->table.retry);
    if (table_install(veth, err) < 0) {
        autofree char *message = xformat("the sandboxes' links stay down: %s", err->text);
        host->problem(host, message);
        veth->table.retry = host->timer(host, RETRY_PAUSE, try_again, veth);
        return error_result(err);
    }
    veth->table.broken = false;
    monitor_reopen(veth);
    host->log(host, WARMCELL_LOG_INFO, "its rules are back, and the sandboxes' links are up");
    return 0;
}

static void try_again(void *context)
{
    mend(context, &(struct error){0});
}

static int shut_and_mend(struct veth *veth, struct error *err)
{
    struct member *member = NULL;
    LIST_FOREACH (member, &veth->members, list)
        if (!veth->table.broken && member->live && wire_lower(&member->link, err) < 0)
            give_up_on(member, err);
    veth->table.broken = true;
    autofree char *message =
        xformat("another program changed the nftables table %s; the sandboxes' links were taken down",
                veth->table.name);
    veth->host->problem(veth->host, message);
    return mend(veth, err);
}

static void event_arrived(void *context, uint32_t events)
{
    (void)events;
    struct veth *veth = context;
    if (was_changed(&veth->table) && veth->table.installed)
        shut_and_mend(veth, &(struct error){0});
}

int monitor_run(struct veth *veth, struct script *script, struct error *err)
{
    if (veth->table.broken)
        return mend(veth, err);
    if (nft_run(veth->table.nft, script, err) == 0)
        return 0;
    return was_changed(&veth->table) ? shut_and_mend(veth, err) : error_result(err);
}

/* libnftables does not say which socket it has, so we make a change and see who the kernel says has made it.
 */
static int ignore_own_changes(struct table *table, struct error *err)
{
    autoscript struct script script = {.table = table->name};
    script_add(&script, "add table", "%s", "");
    script_add(&script, "add chain", "hello");
    script_add(&script, "delete chain", "hello");
    struct hearing hearing = {.table = table->name};
    if (nft_run(table->nft, &script, err) < 0)
        return error_result(err);
    netlink_drain(table->monitor, hear, &hearing);
    if (!hearing.changed)
        return error_set(err, EIO, "the kernel does not report changes to nftables");

    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct nlmsghdr, nlmsg_pid)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ntohl(hearing.sender), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    };
    const struct sock_fprog program = {ARRAY_SIZE(code), code};
    if (setsockopt(mnl_socket_get_fd(table->monitor), SOL_SOCKET, SO_ATTACH_FILTER, &program,
                   sizeof program) < 0)
        return error_errno(err, "cannot filter nftables' events");
    return 0;
}

int monitor_start(struct veth *veth, struct error *err)
{
    struct table *table = &veth->table;
    table->monitor = netlink_open(NETLINK_NETFILTER, SOCK_NONBLOCK, err);
    if (!table->monitor)
        return error_result(err);
    netlink_enlarge(table->monitor);
    if (mnl_socket_setsockopt(table->monitor, NETLINK_ADD_MEMBERSHIP, &(int){NFNLGRP_NFTABLES}, sizeof(int)) <
        0)
        return error_errno(err, "cannot listen to nftables' events");
    if (ignore_own_changes(table, err) < 0)
        return error_result(err);
    table->monitor_watch = veth->host->watch(veth->host, mnl_socket_get_fd(table->monitor), WARMCELL_READABLE,
                                             event_arrived, veth);
    if (!table->monitor_watch)
        return error_set(err, EIO, "cannot watch nftables' events");
    return 0;
}
