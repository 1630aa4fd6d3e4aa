/* Lists of what a sandbox may connect to, and their differences. */
#include "lib/veth/internal.h"

/* The capacity is the next power of two. */
static void add(struct openings *openings, struct opening opening)
{
    if ((openings->count & (openings->count - 1)) == 0)
        openings->items =
            xrealloc(openings->items, openings->count ? 2 * openings->count : 1, sizeof opening);
    openings->items[openings->count++] = opening;
}

static void add_ports(struct openings *openings, struct prefix prefix, const struct warmcell_rule *rule,
                      int64_t expires)
{
    add(openings, (struct opening){prefix, rule->protocol, rule->first_port, rule->last_port, expires});
}

void openings_add_fixed(struct openings *openings, rule_list rules)
{
    for (; *rules; rules++)
        if (!(*rules)->name)
            add_ports(openings, rule_prefix(*rules), *rules, NEVER);
}

void openings_add_lookup(struct openings *openings, rule_list rules, const struct lookup *lookup)
{
    for (; *rules; rules++)
        if (rule_has_name(*rules, lookup->name))
            add_ports(openings, prefix_of(&lookup->address), *rules, lookup->expires);
}

static int by_target(const void *first, const void *second)
{
    const struct opening *left = first;
    const struct opening *right = second;
    const int orders[] = {memcmp(&left->prefix, &right->prefix, sizeof left->prefix),
                          left->protocol - right->protocol, left->first_port - right->first_port,
                          left->last_port - right->last_port};
    for (size_t i = 0; i < ARRAY_SIZE(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

void openings_sort(struct openings *openings)
{
    if (!openings->count)
        return;
    qsort(openings->items, openings->count, sizeof *openings->items, by_target);
    struct opening *last = openings->items;
    for (const struct opening *at = last + 1; at < openings->items + openings->count; at++) {
        if (by_target(last, at) != 0)
            *++last = *at;
        else if (at->expires > last->expires)
            last->expires = at->expires;
    }
    openings->count = (size_t)(last - openings->items) + 1;
}

struct openings openings_merge(const struct openings *old, const struct openings *fresh, int64_t now)
{
    struct openings merged = {0};
    for (size_t i = 0, j = 0; i < old->count || j < fresh->count;) {
        int order = i == old->count     ? 1
                    : j == fresh->count ? -1
                                        : by_target(&old->items[i], &fresh->items[j]);
        bool is_old = order < 0 || (order == 0 && old->items[i].expires > fresh->items[j].expires);
        const struct opening *next = is_old ? &old->items[i] : &fresh->items[j];
        if (next->expires > now)
            add(&merged, *next);
        i += order <= 0;
        j += order >= 0;
    }
    return merged;
}

struct step *openings_compare(const struct openings *before, const struct openings *after, size_t *count)
{
    struct step *steps = xcalloc(before->count + after->count + 1, sizeof *steps);
    *count = 0;
    for (size_t i = 0, j = 0; i < before->count || j < after->count;) {
        int order = i == before->count  ? 1
                    : j == after->count ? -1
                                        : by_target(&before->items[i], &after->items[j]);
        struct step step = {order <= 0 ? &before->items[i++] : NULL, order >= 0 ? &after->items[j++] : NULL};
        if (order != 0 || step.before->expires != step.after->expires)
            steps[(*count)++] = step;
    }
    return steps;
}

void openings_clear(struct openings *openings)
{
    free(openings->items);
    *openings = (struct openings){0};
}
