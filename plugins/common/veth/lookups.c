/* The policy's side of the DNS gate. The gate reads hostile packets, so nothing that it says is trusted: it
 * only asks and proposes, and the decisions are made here, by the rules of the moment. */
#include <sys/param.h>

#include "base/text.h"
#include "plugins/common/veth/internal.h"

enum {
    MAX_LOOKUPS = 4096,
    MAX_OPENINGS = 8192,
    MAX_DEFERRED = 256,
};

struct deferred {
    struct gate_message request;
    STAILQ_ENTRY(deferred) link;
};

/* When it is full, the one that expires first makes room. */
static struct lookup *place_for(struct lookups *lookups, const char *name, const struct address *address)
{
    struct lookup *oldest = NULL;
    for (size_t i = 0; i < lookups->count; i++) {
        struct lookup *at = &lookups->items[i];
        if (address_equal(&at->address, address) && strcmp(at->name, name) == 0)
            return at;
        if (!oldest || at->expires < oldest->expires)
            oldest = at;
    }
    if (oldest && lookups->count == MAX_LOOKUPS) {
        free(oldest->name);
    } else {
        lookups->items = xrealloc(lookups->items, lookups->count + 1, sizeof *lookups->items);
        oldest = &lookups->items[lookups->count++];
    }
    *oldest = (struct lookup){.name = xstrdup(name), .address = *address};
    return oldest;
}

void lookups_remember(struct lookups *lookups, const char *name, const struct address *address,
                      int64_t expires)
{
    struct lookup *lookup = place_for(lookups, name, address);
    lookup->expires = MAX(lookup->expires, expires);
}

void lookups_clear(struct lookups *lookups)
{
    for (size_t i = 0; i < lookups->count; i++)
        free(lookups->items[i].name);
    free(lookups->items);
    *lookups = (struct lookups){0};
}

static bool allows_name(const struct member *member, const char *name)
{
    for (rule_list at = rules_items(&member->link.rules); *at; at++)
        if (rule_has_name(*at, name))
            return true;
    return false;
}

static bool may_open(const struct veth *veth, const struct address *address)
{
    for (rule_list at = rules_items(&veth->private_ranges); *at; at++)
        if (rule_has_address(*at, address))
            return true;
    return !address_is_private(address);
}

static void keep(struct member *member, const struct lookup *lookups, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        lookups_remember(&member->lookups, lookups[i].name, &lookups[i].address, lookups[i].expires);
        journal_add_lookup(member, &lookups[i]);
    }
}

static enum gate_verdict open_all(struct member *member, const struct lookup *lookups, size_t count)
{
    const struct warmcell_host *host = member->veth->host;
    autoopenings struct openings openings = {0};
    openings_add_unexpired(&openings, &member->link.openings, clock_now());
    for (size_t i = 0; i < count; i++)
        openings_add_lookup(&openings, rules_items(&member->link.rules), &lookups[i]);
    openings_sort(&openings);
    if (openings.count > MAX_OPENINGS)
        return GATE_FAILED;

    struct error err;
    autoscript struct script script = {.table = member->veth->table.name};
    int result = grants_replace(member, NULL, &openings, &script, &err);
    keep(member, lookups, count);
    if (result < 0 && !member->veth->table.broken)
        host->lost(host, member->id, WARMCELL_LOST_DIED, err.text);
    return result < 0 ? GATE_FAILED : GATE_ALLOWED;
}

/* Leaves in the message only the addresses that it has opened. */
static enum gate_verdict judge_addresses(struct member *member, struct gate_message *message)
{
    /* In whole seconds, so that a name that is asked for again and again seldom changes anything. */
    int64_t expires = clock_now() + MIN(message->ttl, GATE_LONGEST_TTL) * SECOND + member->veth->grace;
    expires += SECOND - expires % SECOND;
    struct lookup lookups[GATE_MOST_ADDRESSES];
    size_t proposed = MIN(message->count, GATE_MOST_ADDRESSES);
    message->count = 0;
    for (size_t i = 0; i < proposed; i++) {
        const struct address *theirs = &message->addresses[i];
        struct address address = address_make(theirs->family == AF_INET ? AF_INET : AF_INET6, theirs->bytes);
        if (!may_open(member->veth, &address))
            continue;
        lookups[message->count] = (struct lookup){message->name, address, expires};
        message->addresses[message->count++] = address;
    }
    if (message->count)
        return open_all(member, lookups, message->count);
    denials_note_name(member, message->name, WARMCELL_DENIED_PRIVATE);
    return GATE_DENIED;
}

static enum gate_verdict judge(struct member *member, struct gate_message *message)
{
    message->name[sizeof message->name - 1] = '\0';
    bool valid = name_is_valid(message->name);
    if (valid && allows_name(member, message->name))
        return message->count ? judge_addresses(member, message) : GATE_ALLOWED;
    text_make_printable(message->name);
    denials_note_name(member, message->name, valid ? WARMCELL_DENIED_NO_RULE : WARMCELL_DENIED_FORBIDDEN);
    return GATE_DENIED;
}

void lookups_judge(void *context, const struct gate_message *request)
{
    struct veth *veth = context;
    struct member *member = member_at(veth, request->link);
    /* While connections are being cut, one that began with a new answer would be cut too. */
    if (member && member->busy && member->deferred_count < MAX_DEFERRED) {
        struct deferred *deferred = xmalloc(sizeof *deferred);
        deferred->request = *request;
        STAILQ_INSERT_TAIL(&member->deferred, deferred, link);
        member->deferred_count++;
        return;
    }
    struct gate_message message = *request;
    message.verdict = member && !member->busy && !member->detach ? judge(member, &message) : GATE_FAILED;
    supervisor_answer(veth->gate, &message);
}

void lookups_resume(struct member *member)
{
    for (; member->deferred_count; member->deferred_count--) {
        autofree struct deferred *deferred = STAILQ_FIRST(&member->deferred);
        STAILQ_REMOVE_HEAD(&member->deferred, link);
        lookups_judge(member->veth, &deferred->request);
    }
}
