#include "lib/rules/rules.h"

struct prefix rule_prefix(const struct warmcell_rule *rule)
{
    return (struct prefix){address_make(rule->kind == WARMCELL_RULE_IPV4 ? AF_INET : AF_INET6, rule->address),
                           (uint8_t)rule->prefix_length};
}

static bool is_below(const char *name, const char *domain)
{
    size_t length = strlen(name);
    size_t tail = strlen(domain);
    return length > tail && name[length - tail - 1] == '.' && strcmp(name + length - tail, domain) == 0;
}

bool rule_has_name(const struct warmcell_rule *rule, const char *name)
{
    if (rule->kind == WARMCELL_RULE_SUBDOMAINS)
        return is_below(name, rule->name);
    return rule->kind == WARMCELL_RULE_NAME && strcmp(name, rule->name) == 0;
}

bool rule_has_address(const struct warmcell_rule *rule, const struct address *address)
{
    if (rule->name)
        return false;
    struct prefix prefix = rule_prefix(rule);
    return prefix_has(&prefix, address);
}

bool rule_has_port(const struct warmcell_rule *rule, uint16_t protocol, uint16_t port)
{
    return rule->protocol == protocol && rule->first_port <= port && port <= rule->last_port;
}

static bool covers_host(const struct warmcell_rule *rule, const struct warmcell_rule *wanted)
{
    if (wanted->kind == WARMCELL_RULE_NAME)
        return rule_has_name(rule, wanted->name);
    if (wanted->kind == WARMCELL_RULE_SUBDOMAINS)
        return rule->kind == wanted->kind &&
               (strcmp(wanted->name, rule->name) == 0 || is_below(wanted->name, rule->name));
    if (rule->name)
        return false;
    struct prefix outer = rule_prefix(rule);
    struct prefix inner = rule_prefix(wanted);
    return prefix_contains(&outer, &inner);
}

bool rules_cover(rule_list rules, const struct warmcell_rule *wanted)
{
    uint16_t port = wanted->first_port; /* the lowest that is not covered yet */
    for (bool advanced = true; advanced;) {
        advanced = false;
        for (rule_list at = rules; *at; at++) {
            if (!rule_has_port(*at, wanted->protocol, port) || !covers_host(*at, wanted))
                continue;
            if ((*at)->last_port >= wanted->last_port)
                return true;
            port = (*at)->last_port + 1;
            advanced = true;
        }
    }
    return false;
}
