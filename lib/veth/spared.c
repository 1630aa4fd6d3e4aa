/* Which connections outlive a change of rules. Every look-up that is remembered counts, expired or not, and
 * each may have every rule, so a pair of an address and a rule takes only a bit. */
#include <sys/param.h>

#include "lib/veth/internal.h"

struct spared {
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
static uint8_t *row_of(const struct spared *spared, const struct address *address)
{
    const struct address *found =
        bsearch(address, spared->addresses, spared->count, sizeof *address, by_address);
    return found ? spared->rows + (size_t)(found - spared->addresses) * spared->row_size : NULL;
}

static void list_addresses(struct spared *spared, const struct lookups *lookups)
{
    struct address *addresses = spared->addresses = xcalloc(lookups->count + 1, sizeof *addresses);
    for (size_t i = 0; i < lookups->count; i++)
        addresses[i] = lookups->items[i].address;
    qsort(addresses, lookups->count, sizeof *addresses, by_address);
    for (size_t i = 0; i < lookups->count; i++)
        if (!spared->count || by_address(&addresses[spared->count - 1], &addresses[i]) != 0)
            addresses[spared->count++] = addresses[i];
}

struct spared *spared_new(const struct member *member)
{
    const struct lookups *lookups = &member->lookups;
    struct spared *spared = xmalloc(sizeof *spared);
    *spared = (struct spared){.rules = rules_items(&member->link.rules),
                              .row_size = member->link.rules.count / NBBY + 1};
    list_addresses(spared, lookups);
    spared->rows = xcalloc(spared->count + 1, spared->row_size);
    for (size_t i = 0; i < lookups->count; i++) {
        uint8_t *row = row_of(spared, &lookups->items[i].address);
        for (size_t rule = 0; row && spared->rules[rule]; rule++)
            if (rule_has_name(spared->rules[rule], lookups->items[i].name))
                setbit(row, rule);
    }
    return spared;
}

bool spared_has(const struct spared *spared, const struct address *address, uint16_t protocol, uint16_t port)
{
    const uint8_t *row = row_of(spared, address);
    for (size_t rule = 0; spared->rules[rule]; rule++)
        if (rule_has_port(spared->rules[rule], protocol, port) &&
            ((row && isset(row, rule)) || rule_has_address(spared->rules[rule], address)))
            return true;
    return false;
}

void spared_free(struct spared *spared)
{
    free(spared->addresses);
    free(spared->rows);
    free(spared);
}
