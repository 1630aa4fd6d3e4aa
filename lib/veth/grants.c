/* A sandbox's rules, and what they open. */
#include "lib/veth/internal.h"

enum {
    MOST_SORTS = 16
};

/* Names may share addresses, so sorting can make room for more. That is tried only so often, to bound the
 * time. */
bool grants_collect(struct openings *openings, rule_list rules, const struct lookups *lookups)
{
    int64_t now = clock_now();
    size_t left = lookups->count;
    openings_add_fixed(openings, rules);
    for (int sorts = 0; sorts == 0 || (left && sorts < MOST_SORTS); sorts++) {
        for (; left; left--) {
            size_t before = openings->count;
            if (lookups->items[left - 1].expires > now)
                openings_add_lookup(openings, rules, &lookups->items[left - 1]);
            if (openings->count > MAX_OPENINGS) {
                openings->count = before;
                break;
            }
        }
        openings_sort(openings);
    }
    return !left;
}

int grants_replace(struct member *member, struct rules *rules, struct openings *openings,
                   struct script *script, struct error *err)
{
    struct link *link = &member->link;
    autoopenings struct openings before = link->openings;
    link->openings = *openings;
    *openings = (struct openings){0};
    autorules struct rules old_rules = {0};
    if (rules) {
        old_rules = link->rules;
        link->rules = *rules;
        *rules = (struct rules){0};
    }

    struct change change = {.old_rules = rules ? &old_rules : NULL};
    autofree struct step *steps = openings_compare(&before, &link->openings, &change.count);
    change.steps = steps;
    struct filter *filter = member->veth->filter;
    if (filter->change(filter, link, &change, script, err) < 0)
        return error_result(err);
    return monitor_run(member->veth, script, err);
}

static void cut_connections(void *argument)
{
    struct member *member = argument;
    struct filter *filter = member->veth->filter;
    struct cut cut = {&member->link, kept_connections_new(member)};
    member->result = filter->cut ? filter->cut(filter, member->link.index, cut.kept, &member->err) : 0;
    if (member->result == 0)
        member->result = conntrack_cut(member->veth->conntrack, &cut, 1, &member->err);
    kept_connections_free(cut.kept);
}

static void connections_cut(void *argument)
{
    struct member *member = argument;
    const struct warmcell_host *host = member->veth->host;
    host->finished(host, member->op, member->result, member->err.text, NULL);
    member_rest(member);
}

static bool withdraws_any(const struct rules *before, const struct rules *after)
{
    for (rule_list at = rules_items(before); *at; at++)
        if (!rules_cover(rules_items(after), *at))
            return true;
    return false;
}

/* What a name opened stays open only if the new rules still have the name, and for their ports. */
static int apply(struct member *member, struct rules *rules, struct error *err)
{
    autoopenings struct openings openings = {0};
    grants_collect(&openings, rules_items(rules), &member->lookups);
    autoscript struct script script = {.table = member->veth->table.name};
    int result = grants_replace(member, rules, &openings, &script, err);
    journal_add_rules(member);
    return result;
}

int32_t veth_apply(void *self, warmcell_op op, const char *id, rule_list list)
{
    const struct warmcell_host *host = ((struct veth *)self)->host;
    struct member *member = member_find(self, id);
    if (!member || !member->live || member->busy)
        return member ? -EBUSY : -ESRCH;

    autorules struct rules rules = {0};
    rules_extend(&rules, list);
    bool withdraws = withdraws_any(&member->link.rules, &rules);
    struct error err = {0};
    int result = apply(member, &rules, &err);
    if (result < 0 || !withdraws) {
        host->finished(host, op, result, err.text, NULL);
        return 0;
    }
    member->op = op;
    return member_work(member, cut_connections, connections_cut);
}
