/* A sandbox's rules, and what they open. */
#include "plugins/common/veth/internal.h"

struct openings grants_since(const struct member *member, int64_t since)
{
    struct openings openings = {0};
    rule_list rules = rules_items(&member->link.rules);
    openings_add_fixed(&openings, rules);
    for (size_t i = 0; i < member->lookups.count; i++)
        if (member->lookups.items[i].expires > since)
            openings_add_lookup(&openings, rules, &member->lookups.items[i]);
    openings_sort(&openings);
    return openings;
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
    member->result = filter->cut ? filter->cut(filter, member->link.index, &member->spared, &member->err) : 0;
    if (member->result == 0)
        member->result = conntrack_cut(member->veth->conntrack, &(struct cut){&member->link, member->spared},
                                       1, &member->err);
}

static void connections_cut(void *argument)
{
    struct member *member = argument;
    const struct warmcell_host *host = member->veth->host;
    openings_clear(&member->spared);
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
    struct member future = {.link.rules = *rules, .lookups = member->lookups};
    autoopenings struct openings openings = grants_since(&future, clock_now());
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
    member->had_rules |= rules.count > 0;
    bool withdraws = withdraws_any(&member->link.rules, &rules);
    struct error err = {0};
    int result = apply(member, &rules, &err);
    if (result < 0 || !withdraws) {
        host->finished(host, op, result, err.text, NULL);
        return 0;
    }
    member->op = op;
    member->spared = grants_since(member, 0);
    return member_work(member, cut_connections, connections_cut);
}
