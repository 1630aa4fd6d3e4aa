#include <sys/param.h>

#include "lib/rules/rules.h"

rule_list rules_items(const struct rules *rules)
{
    static const struct warmcell_rule *const none[] = {NULL};
    return rules->items ? (rule_list)rules->items : none;
}

void rules_add(struct rules *rules, const struct warmcell_rule *rule)
{
    if (rules->count + 2 > rules->capacity) {
        rules->capacity = MAX(8, 2 * rules->capacity);
        rules->items = xrealloc(rules->items, rules->capacity, sizeof(struct warmcell_rule *));
    }
    struct warmcell_rule *copy = xmalloc(sizeof *copy);
    *copy = *rule;
    copy->size = sizeof *copy;
    copy->text = xstrdup(rule->text);
    copy->name = rule->name ? xstrdup(rule->name) : NULL;
    rules->items[rules->count++] = copy;
    rules->items[rules->count] = NULL;
}

void rules_extend(struct rules *rules, rule_list more)
{
    for (; *more; more++)
        rules_add(rules, *more);
}

void rules_clear(struct rules *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        free((char *)rules->items[i]->text);
        free((char *)rules->items[i]->name);
        free(rules->items[i]);
    }
    free(rules->items);
    *rules = (struct rules){0};
}

/* What one written rule stands for is side by side in a list. */
void rules_texts(rule_list rules, struct strv *texts)
{
    for (rule_list at = rules; *at; at++)
        if (at == rules || strcmp(at[0]->text, at[-1]->text) != 0)
            strv_add(texts, at[0]->text);
}
