/* A sandbox's network from attach to detach. Links are made and removed in the background, which takes the
 * kernel many milliseconds; the table changes on the loop, which takes it a fraction of one. */
#include <unistd.h>

#include "lib/base/tcp_socket.h"
#include "lib/base/tree.h"
#include "lib/veth/internal.h"

struct member *member_find(const struct veth *veth, const char *id)
{
    char *found = tree_find(&veth->by_id, id, by_text);
    return found ? CONTAINER_OF(found, struct member, id) : NULL;
}

struct member *member_at(const struct veth *veth, uint64_t index)
{
    uint64_t *found = tree_find(&veth->by_index, &index, by_number);
    return found ? CONTAINER_OF(found, struct member, index_key) : NULL;
}

struct member *member_new(struct veth *veth, const char *id, unsigned slot)
{
    const struct plan *plan = &veth->plan;
    struct member *member = xmalloc(sizeof *member);
    *member = (struct member){.link = {.address = subnet_address(&plan->subnet, slot),
                                       .gateway = plan->gateway,
                                       .open_to_host = plan->tcp_guests},
                              .veth = veth,
                              .slot = slot,
                              .namespace = -1,
                              .port_holder = -1,
                              .sockets = {-1, -1}};
    if (plan->ipv6)
        member->link.address6 = subnet_twin(prefix_of(&member->link.address)).address;
    snprintf(member->id, sizeof member->id, "%s", id);
    snprintf(member->link.name, sizeof member->link.name, "%s%04x", plan->link_prefix, slot);
    STAILQ_INIT(&member->deferred);
    LIST_INSERT_HEAD(&veth->members, member, list);
    tree_add(&veth->by_id, member->id, by_text);
    tree_add(&veth->by_slot, &member->slot, by_number);
    return member;
}

static void go_live(struct member *member)
{
    member->live = true;
    member->index_key = member->link.index;
    tree_add(&member->veth->by_index, &member->index_key, by_number);
    supervisor_add(member->veth->gate, member->link.index, member->link.address6.family, &member->sockets);
}

static void leave_gate(struct member *member)
{
    if (!member->live)
        return;
    member->live = false;
    tree_remove(&member->veth->by_index, &member->index_key, by_number);
    supervisor_remove(member->veth->gate, member->link.index);
}

void member_free(struct member *member)
{
    struct veth *veth = member->veth;
    leave_gate(member);
    lookups_resume(member);
    journal_close(member);
    LIST_REMOVE(member, list);
    tree_remove(&veth->by_id, member->id, by_text);
    tree_remove(&veth->by_slot, &member->slot, by_number);
    close_at(&member->namespace);
    close_at(&member->port_holder);
    gate_sockets_close(&member->sockets);
    rules_clear(&member->link.rules);
    openings_clear(&member->link.openings);
    lookups_clear(&member->lookups);
    denials_clear(&member->denials);
    free(member);
}

int member_work(struct member *member, void (*body)(void *), void (*done)(void *))
{
    const struct warmcell_host *host = member->veth->host;
    int32_t status = host->work(host, body, done, member);
    member->busy = status == 0;
    return status;
}

/* A socket that is bound but does not listen keeps the port from any other use. */
static bool hold_port(struct member *member, unsigned port)
{
    const struct address *address = &member->veth->plan.public_address;
    struct sockaddr_storage name;
    autoclose int fd = socket(address->family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, endpoint_to_socket(address, (uint16_t)port, &name)) < 0)
        return false;
    member->port_holder = take_fd(&fd);
    member->link.public_port = (uint16_t)port;
    return true;
}

/* For a shim on this host, which accepts from it; so nothing is forwarded. */
static bool listen_on_port(struct member *member, unsigned port)
{
    struct sockaddr_storage name;
    socklen_t length = endpoint_to_socket(&member->veth->plan.public_address, (uint16_t)port, &name);
    member->port_holder = tcp_listen(&name, length);
    member->listener_port = (uint16_t)port;
    return member->port_holder >= 0;
}

/* Ports and addresses are taken in turn, so that each rests for as long as it can. */
static int take_port(struct member *member, struct error *err)
{
    struct veth *veth = member->veth;
    const struct plan *plan = &veth->plan;
    unsigned count = plan->last_public_port - plan->first_public_port + 1;
    for (unsigned i = 0; i < count; i++) {
        unsigned port = plan->first_public_port + veth->ports_tried++ % count;
        if (plan->host_shims ? listen_on_port(member, port) : hold_port(member, port))
            return 0;
        if (errno != EADDRINUSE)
            return error_errno(err, "cannot take a port for clients on other hosts");
    }
    return error_set(err, EADDRINUSE, "all of the policy's ports, %u to %u, are in use",
                     plan->first_public_port, plan->last_public_port);
}

/* 0 when there is none. The first two and the last are not for sandboxes. */
static unsigned free_slot(struct veth *veth)
{
    unsigned count = subnet_size(&veth->plan.subnet) - 3;
    for (unsigned i = 0; i < count; i++) {
        uint64_t slot = 2 + veth->slots_tried++ % count;
        struct address address = subnet_address(&veth->plan.subnet, (unsigned)slot);
        if (!tree_find(&veth->by_slot, &slot, by_number) && !wire_has(&address))
            return (unsigned)slot;
    }
    return 0;
}

static int guard(struct member *member, struct error *err)
{
    struct filter *filter = member->veth->filter;
    const struct link *link = &member->link;
    if (filter->attach && filter->attach(filter, link, err) < 0)
        return error_result(err);
    return gate_sockets_open(&member->sockets, link->name, &link->gateway, member->veth->plan.gate_port, err);
}

int member_adopt(struct member *member, struct error *err)
{
    struct link *link = &member->link;
    link->index = if_nametoindex(link->name);
    if (!link->index)
        return error_errno(err, "cannot find its link %s", link->name);
    if (link->public_port) /* it stays forwarded even if another program has taken it meanwhile */
        hold_port(member, link->public_port);
    /* A filter may still hold an opening that is left out here, and no withdrawal would close it. */
    if (!grants_collect(&link->openings, rules_items(&link->rules), &member->lookups))
        return error_set(err, E2BIG, "it has looked up too many addresses to be taken back");
    if (guard(member, err) < 0)
        return error_result(err);
    go_live(member);
    return 0;
}

static void make_link(void *argument)
{
    struct member *member = argument;
    member->namespace = wire_make(&member->link, &member->err);
    bool made = member->namespace >= 0 && wire_reserve(&member->link, &member->err) == 0 &&
                guard(member, &member->err) == 0;
    member->result = made ? wire_raise(&member->link, &member->err) : error_result(&member->err);
}

static void hand_over(const struct member *member)
{
    const struct warmcell_host *host = member->veth->host;
    const struct link *link = &member->link;
    /* No mount holds the namespace, so it ends with its sandbox, whatever becomes of the manager. */
    autofree char *path = xformat("/proc/%d/fd/%d", getpid(), member->namespace);
    autofree char *four = xformat("%s/32", address_format(&link->address).text);
    autofree char *six =
        link->address6.family ? xformat("%s/128", address_format(&link->address6).text) : NULL;
    struct address_text resolver = address_format(&link->gateway);
    const struct warmcell_network network = {
        .size = sizeof network,
        .attachment = WARMCELL_ATTACHMENT_VETH,
        .namespace_path = path,
        .addresses = (const char *const[]){four, six, NULL},
        .resolvers = (const char *const[]){resolver.text, NULL},
        .public_port = member->listener_port ? member->listener_port : link->public_port,
        .public_listener = member->listener_port ? member->port_holder : 0,
        .guest_port = link->public_port || link->open_to_host ? GUEST_PORT : 0,
        .bootstrap_port = link->open_to_host ? BOOTSTRAP_PORT : 0};
    host->finished(host, member->op, member->result, member->err.text, &network);
}

static void link_made(void *argument)
{
    struct member *member = argument;
    if (member->result == 0) {
        autoscript struct script script = {.table = member->veth->table.name};
        table_enrol(&member->link, "add element", &script);
        go_live(member);
        member->result = monitor_run(member->veth, &script, &member->err);
    }
    if (member->result == 0)
        member->result = journal_write(member, &member->err);
    hand_over(member);
    member_rest(member);
}

int32_t veth_attach(void *self, warmcell_op op, const struct warmcell_attach_spec *spec)
{
    struct veth *veth = self;
    if (!is_sandbox_id(spec->id) || member_find(veth, spec->id) || !veth->table.installed)
        return -EINVAL;
    struct error err;
    unsigned slot = free_slot(veth);
    struct member *member = slot ? member_new(veth, spec->id, slot) : NULL;
    if (!member) {
        error_fill(&err, EADDRNOTAVAIL,
                   "every address of the subnet %s is in use; make the policy's subnet larger",
                   prefix_format(&veth->plan.subnet).text);
    } else if (!veth->plan.public_address.family || take_port(member, &err) == 0) {
        member->op = op;
        return member_work(member, make_link, link_made);
    }
    veth->host->finished(veth->host, op, error_result(&err), err.text, NULL);
    return 0;
}

static bool is_own_address(const void *link, const struct address *address)
{
    return link_has_address(link, address);
}

static void remove_link(void *argument)
{
    struct member *member = argument;
    member->result = wire_remove(member->link.name, &member->err);
    if (member->result == 0)
        member->result =
            conntrack_forget(member->veth->conntrack, is_own_address, &member->link, &member->err);
}

/* Its address is free only when the table has nothing of it. If that fails, a new table is the way out. */
static int withdraw(struct member *member, struct error *err)
{
    struct veth *veth = member->veth;
    autoscript struct script script = {.table = veth->table.name};
    bool was_live = member->live;
    if (was_live)
        table_enrol(&member->link, "delete element", &script);
    leave_gate(member);
    if (was_live && grants_replace(member, &(struct rules){0}, &(struct openings){0}, &script, err) < 0)
        member->lingers = true;
    if (member->lingers && table_install(veth, err) < 0)
        return error_result(err);
    if (veth->filter->detach)
        veth->filter->detach(veth->filter, &member->link);
    return 0;
}

static void link_removed(void *argument)
{
    struct member *member = argument;
    struct veth *veth = member->veth;
    member->busy = false;
    int result = member->result < 0 ? member->result : withdraw(member, &member->err);
    if (result == 0)
        journal_remove(veth, member->id);
    veth->host->finished(veth->host, member->detach, result, member->err.text, NULL);
    if (result == 0)
        member_free(member);
}

void member_rest(struct member *member)
{
    const struct warmcell_host *host = member->veth->host;
    member->busy = false;
    lookups_resume(member);
    int32_t status = member->detach ? member_work(member, remove_link, link_removed) : 0;
    if (status < 0)
        host->finished(host, member->detach, status, NULL, NULL);
}

int32_t veth_detach(void *self, warmcell_op op, const char *id)
{
    const struct warmcell_host *host = ((struct veth *)self)->host;
    struct member *member = member_find(self, id);
    if (!member) {
        host->finished(host, op, 0, NULL, NULL);
        return 0;
    }
    if (member->busy && member->detach)
        host->finished(host, member->detach, -ECANCELED, "a later detach took over", NULL);
    member->detach = op;
    if (!member->busy)
        member_rest(member);
    return 0;
}
