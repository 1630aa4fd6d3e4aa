#include "core/config/egress.h"

#include "core/config/group.h"

static const struct warmcell_option schema[] = {
    {.name = "always", .type = WARMCELL_OPTION_STRINGS},
    {.name = "permit", .type = WARMCELL_OPTION_STRINGS},
    {.name = "private", .type = WARMCELL_OPTION_STRINGS},
    {0},
};

/* A range has no port, so here IPv6 needs no brackets. */
static int parse_range(struct rules *ranges, const char *text, struct error *err)
{
    struct prefix prefix;
    autofree char *written = prefix_parse(text, &prefix) ? rule_write(text, 0, 0, 0) : xstrdup(text);
    autorules struct rules parsed = {0};
    if (rules_parse(&parsed, written, err) < 0)
        return error_result(err);
    if (parsed.items[0]->name || parsed.count == 1 || parsed.items[0]->protocol != WARMCELL_TCP)
        return error_set(err, EINVAL, "\"%s\" is not a range of addresses with no port, like 10.20.0.0/16",
                         text);
    rules_add(ranges, parsed.items[0]);
    return 0;
}

int egress_config_read(struct egress_config *egress, const struct place *place, const config_setting_t *group)
{
    const struct {
        const char *name;
        struct rules *rules;
        int (*parse)(struct rules *, const char *, struct error *);
    } lists[] = {{"always", &egress->always, rules_parse},
                 {"permit", &egress->permit, rules_parse},
                 {"private", &egress->private_ranges, parse_range}};
    autooptions struct options values = {0};
    if (group_read(place, group, &(struct group_rules){.label = "egress has no setting", .schema = schema},
                   &values) < 0)
        return error_result(place->err);

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        const config_setting_t *list = group_child(group, lists[i].name);
        const struct strv *texts = &options_get(&values, lists[i].name)->strings;
        if (texts->count > MAX_RULES)
            return place_refuse(place, list, "egress.%s: it has %zu entries, and the limit is %d",
                                lists[i].name, texts->count, MAX_RULES);
        for (unsigned at = 0; at < texts->count; at++)
            if (lists[i].parse(lists[i].rules, texts->items[at], place->err) < 0)
                return place_refuse(place, config_setting_get_elem(list, at), "egress.%s: %s", lists[i].name,
                                    place->err->text);
    }
    return 0;
}

void egress_config_clear(struct egress_config *egress)
{
    rules_clear(&egress->always);
    rules_clear(&egress->permit);
    rules_clear(&egress->private_ranges);
}
