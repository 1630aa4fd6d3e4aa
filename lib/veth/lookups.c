/* The policy's side of the DNS gate. The gate reads hostile packets, so nothing that it says is trusted: it
 * only asks and proposes, and the decisions are made here, by the rules of the moment. */
#include <sys/param.h>

#include "lib/base/text.h"
#include "lib/veth/internal.h"

enum {
    MAX_LOOKUPS = 4096,
    MAX_DEFERRED = 256,
    LOOP_SHARE = 10, /* one sandbox's look-ups get one part in this many of the loop's time */
};

#define BURST SECOND                /* of that share, which it may use at once */
#define DEAREST (500 * MILLISECOND) /* what takes longer is a stall of the manager's, and not charged */

struct deferred {
    struct gate_message request;
    STAILQ_ENTRY(deferred) link;
};

/* Takes out the entry that a new one replaces, and returns when that pair expired, or 0. When the list is
 * full, the one that expires first makes room. */
static int64_t make_room(struct lookups *lookups, const char *name, const struct address *address)
{
    struct lookup *leaving = NULL;
    bool is_same = false;
    for (size_t i = 0; i < lookups->count && !is_same; i++) {
        struct lookup *at = &lookups->items[i];
        is_same = address_equal(&at->address, address) && strcmp(at->name, name) == 0;
        if (is_same || !leaving || at->expires < leaving->expires)
            leaving = at;
    }
    if (!leaving || (!is_same && lookups->count < MAX_LOOKUPS)) {
        lookups->items = xrealloc(lookups->items, lookups->count + 1, sizeof *lookups->items);
        return 0;
    }
    int64_t expires = is_same ? leaving->expires : 0;
    free(leaving->name);
    lookups->count--;
    memmove(leaving, leaving + 1, (size_t)(lookups->items + lookups->count - leaving) * sizeof *leaving);
    return expires;
}

void lookups_remember(struct lookups *lookups, const char *name, const struct address *address,
                      int64_t expires)
{
    int64_t earlier = make_room(lookups, name, address);
    lookups->items[lookups->count++] = (struct lookup){xstrdup(name), *address, MAX(earlier, expires)};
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
    for (size_t i = 0; i < count; i++)
        lookups_remember(&member->lookups, lookups[i].name, &lookups[i].address, lookups[i].expires);
    journal_add_lookups(member, lookups, count);
}

static enum gate_verdict open_all(struct member *member, const struct lookup *lookups, size_t count)
{
    const struct warmcell_host *host = member->veth->host;
    autoopenings struct openings fresh = {0};
    for (size_t i = 0; i < count; i++)
        openings_add_lookup(&fresh, rules_items(&member->link.rules), &lookups[i]);
    openings_sort(&fresh);
    autoopenings struct openings openings = openings_merge(&member->link.openings, &fresh, clock_now());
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

static void fail(const struct veth *veth, const struct gate_message *request)
{
    struct gate_message message = *request;
    message.verdict = GATE_FAILED;
    supervisor_answer(veth->gate, &message);
}

static void answer(struct member *member, struct gate_message *message)
{
    int64_t began = clock_now();
    message->verdict = judge(member, message);
    supervisor_answer(member->veth->gate, message);
    int64_t cost = clock_now() - began;
    member->spent_until = MAX(member->spent_until, began) + MIN(cost, DEAREST) * LOOP_SHARE;
}

void lookups_judge(void *context, const struct gate_message *request)
{
    struct member *member = member_at(context, request->link);
    if (!member || member->deferred_count == MAX_DEFERRED) {
        fail(context, request);
        return;
    }
    struct deferred *deferred = xmalloc(sizeof *deferred);
    deferred->request = *request;
    STAILQ_INSERT_TAIL(&member->deferred, deferred, link);
    member->deferred_count++;
    lookups_resume(member);
}

static void pause_ended(void *member)
{
    lookups_resume(member);
}

void lookups_resume(struct member *member)
{
    const struct warmcell_host *host = member->veth->host;
    host->cancel(host, member->pause);
    /* While connections are being cut, one that began with a new answer would be cut too. */
    while (member->deferred_count && !(member->live && member->busy)) {
        bool is_ending = !member->live || member->detach;
        int64_t wait = member->spent_until - BURST - clock_now();
        if (!is_ending && wait > 0) {
            member->pause = host->timer(host, wait, pause_ended, member);
            return;
        }
        autofree struct deferred *deferred = STAILQ_FIRST(&member->deferred);
        STAILQ_REMOVE_HEAD(&member->deferred, link);
        member->deferred_count--;
        if (is_ending)
            fail(member->veth, &deferred->request);
        else
            answer(member, &deferred->request);
    }
}
