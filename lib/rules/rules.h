/* Allow rules, HOST[:PORT[-PORT]][/udp]: lists of them in the ABI's form, and what they cover. */
#pragma once

#include <warmcell/policy.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/rules/address.h"

enum {
    MAX_RULES = 1024, /* as they are written, for one sandbox */
    LONGEST_NAME = 253,
};

/* It owns its rules. All zero is an empty list. */
struct rules {
    struct warmcell_rule **items;
    size_t count;
    size_t capacity;
};

/* The ABI's list, which ends with NULL. */
typedef const struct warmcell_rule *const *rule_list;

NEVER_NULL rule_list rules_items(const struct rules *rules);
/* Both copy. */
void rules_add(struct rules *rules, const struct warmcell_rule *rule);
void rules_extend(struct rules *rules, rule_list more);
void rules_clear(struct rules *rules);
#define autorules __attribute__((cleanup(rules_clear)))

/* Adds the normal form of each rule as it was written. */
void rules_texts(rule_list rules, struct strv *texts);

/* parse.c */

/* Adds what one written rule stands for. An error names the rule. */
int rules_parse(struct rules *rules, const char *text, struct error *err);
/* The same for at most MAX_RULES. */
int rules_parse_all(struct rules *rules, const char *const *texts, size_t count, struct error *err);
/* Whether it is a name in normal form, which a rule could match. */
bool name_is_valid(const char *name);
/* The rule for one range of ports of a host, which is a name or an address. With port 0, the host alone. */
NEVER_NULL char *rule_write(const char *host, uint16_t protocol, uint16_t first_port, uint16_t last_port);

/* cover.c */

/* Of a rule whose name is NULL. */
struct prefix rule_prefix(const struct warmcell_rule *rule);
bool rule_has_name(const struct warmcell_rule *rule, const char *name);
bool rule_has_address(const struct warmcell_rule *rule, const struct address *address);
bool rule_has_port(const struct warmcell_rule *rule, uint16_t protocol, uint16_t port);
/* Whether `rules` together allow all that `wanted` does. A name never covers an address, or the reverse. */
bool rules_cover(rule_list rules, const struct warmcell_rule *wanted);
