/* Which connections outlive a change of rules. Every look-up that is remembered counts, expired or not, and
 * each may have every rule, so a pair of an address and a rule takes only a bit. */
#include <sys/param.h>

#include "lib/veth/internal.h"

struct kept_connections {
    rule_list rules;
    struct address *addresses; /* sorted, and each only once */
    size_t count;
    uint8_t *rows; /* for each address, which rules have a name that has resolved to it */
    size_t row_size;
};

static int by_address(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct address));
}

/* NULL for an address that was not looked up. */
static uint8_t *row_of(const struct kept_connections *kept, const struct address *address)
{
    const struct address *found = bsearch(address, kept->addresses, kept->count, sizeof *address, by_address);
    return found ? kept->rows + (size_t)(found - kept->addresses) * kept->row_size : NULL;
}

static void list_addresses(struct kept_connections *kept, const struct lookups *lookups)
{
    struct address *addresses = kept->addresses = xcalloc(lookups->count + 1, sizeof *addresses);
    for (size_t i = 0; i < lookups->count; i++)
        addresses[i] = lookups->items[i].address;
    qsort(addresses, lookups->count, sizeof *addresses, by_address);
    for (size_t i = 0; i < lookups->count; i++)
        if (!kept->count || by_address(&addresses[kept->count - 1], &addresses[i]) != 0)
            addresses[kept->count++] = addresses[i];
}

struct kept_connections *kept_connections_new(const struct member *member)
{
    const struct lookups *lookups = &member->lookups;
    struct kept_connections *kept = xmalloc(sizeof *kept);
    *kept = (struct kept_connections){.rules = rules_items(&member->link.rules),
                                      .row_size = member->link.rules.count / NBBY + 1};
    list_addresses(kept, lookups);
    kept->rows = xcalloc(kept->count + 1, kept->row_size);
    for (size_t i = 0; i < lookups->count; i++) {
        uint8_t *row = row_of(kept, &lookups->items[i].address);
        for (size_t rule = 0; row && kept->rules[rule]; rule++)
            if (rule_has_name(kept->rules[rule], lookups->items[i].name))
                setbit(row, rule);
    }
    return kept;
}

bool kept_connections_has(const struct kept_connections *kept, const struct address *address,
                          uint16_t protocol, uint16_t port)
{
    const uint8_t *row = row_of(kept, address);
    for (size_t rule = 0; kept->rules[rule]; rule++)
        if (rule_has_port(kept->rules[rule], protocol, port) &&
            ((row && isset(row, rule)) || rule_has_address(kept->rules[rule], address)))
            return true;
    return false;
}

void kept_connections_free(struct kept_connections *kept)
{
    free(kept->addresses);
    free(kept->rows);
    free(kept);
}
