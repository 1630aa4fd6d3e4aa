/* What each sandbox was refused. */
#include "lib/veth/internal.h"

enum {
    MAX_DENIALS = 256
};

static struct warmcell_denial *find(const struct denials *denials, const char *host, uint16_t protocol,
                                    uint16_t port)
{
    for (size_t i = 0; i < denials->count; i++) {
        struct warmcell_denial *denial = &denials->items[i];
        if (denial->protocol == protocol && denial->port == port && strcmp(denial->host, host) == 0)
            return denial;
    }
    return NULL;
}

/* NULL when there was no room for it. */
static struct warmcell_denial *note(struct member *member, const char *host, uint16_t protocol, uint16_t port,
                                    uint32_t reason)
{
    struct denials *denials = &member->denials;
    member->veth->host->refused(member->veth->host, 1);
    struct warmcell_denial *denial = find(denials, host, protocol, port);
    if (!denial && denials->count == MAX_DENIALS) {
        denials->dropped++;
        return NULL;
    }
    if (!denial) {
        denials->items = xrealloc(denials->items, denials->count + 1, sizeof *denials->items);
        denial = &denials->items[denials->count++];
        *denial = (struct warmcell_denial){
            .size = sizeof *denial, .protocol = protocol, .port = port, .host = xstrdup(host)};
    }
    denial->reason = reason;
    denial->count++;
    return denial;
}

void denials_note_name(struct member *member, const char *name, uint32_t reason)
{
    note(member, name, 0, 0, reason);
}

void denials_clear(struct denials *denials)
{
    for (size_t i = 0; i < denials->count; i++) {
        free((char *)denials->items[i].host);
        free((char *)denials->items[i].name);
    }
    free(denials->items);
    *denials = (struct denials){0};
}

/* Only an address of the host's can be bound. */
static bool is_the_host(const struct address *address)
{
    struct sockaddr_storage name;
    autoclose int fd = socket(address->family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && bind(fd, (struct sockaddr *)&name, endpoint_to_socket(address, 0, &name)) == 0;
}

/* This is only advice for the user; the kernel has decided already. */
static bool is_forbidden(const struct member *member, const struct connection *connection)
{
    const struct address *address = &connection->destination;
    struct prefix subnet6 = subnet_twin(member->veth->plan.subnet);
    if (!connection->port || prefix_has(&member->veth->plan.subnet, address) || prefix_has(&subnet6, address))
        return true;
    return is_the_host(address);
}

/* Not one whose rule has the port: its answer has expired then, and the same rule again would not help. */
static char *name_for(const struct member *member, const struct connection *connection)
{
    for (size_t i = member->lookups.count; i-- > 0;) {
        const struct lookup *lookup = &member->lookups.items[i];
        const struct warmcell_rule wanted = {.kind = WARMCELL_RULE_NAME,
                                             .name = lookup->name,
                                             .protocol = connection->protocol,
                                             .first_port = connection->port,
                                             .last_port = connection->port};
        if (address_equal(&lookup->address, &connection->destination))
            return rules_cover(rules_items(&member->link.rules), &wanted) ? NULL : xstrdup(lookup->name);
    }
    return NULL;
}

void veth_refused(struct veth *veth, unsigned index, const void *packet, size_t length)
{
    struct member *member = member_at(veth, index);
    struct connection connection;
    if (!member || !packet_parse(packet, length, &connection) ||
        !link_has_address(&member->link, &connection.source))
        return;
    struct warmcell_denial *denial =
        note(member, address_format(&connection.destination).text, connection.protocol, connection.port,
             is_forbidden(member, &connection) ? WARMCELL_DENIED_FORBIDDEN : WARMCELL_DENIED_NO_RULE);
    if (denial && denial->count == 1)
        denial->name = name_for(member, &connection);
}

int32_t veth_denied(void *self, warmcell_op op, const char *id)
{
    struct veth *veth = self;
    const struct member *member = member_find(veth, id);
    if (!member)
        return -ESRCH;
    refusals_collect(veth);
    if (veth->filter->collect)
        veth->filter->collect(veth->filter);

    const struct denials *denials = &member->denials;
    autofree const struct warmcell_denial **entries =
        xcalloc(denials->count + 1, sizeof(struct warmcell_denial *));
    for (size_t i = 0; i < denials->count; i++)
        entries[i] = &denials->items[i];
    const struct warmcell_denials result = {
        .size = sizeof result, .entries = entries, .dropped = denials->dropped};
    veth->host->finished(veth->host, op, 0, NULL, &result);
    return 0;
}
