#include "plugins/policies/cilium/closed.h"

#include "lib/pod_policy/passage.h"

/* Halves the range until each part is wholly exempt, or not at all. */
static void add_closed(json_t *list, struct prefix range, const json_t *exempt)
{
    bool has_hole = false;
    for (size_t i = 0; i < json_array_size(exempt); i++) {
        struct prefix open;
        if (!prefix_parse(DIG_TEXT(json_array_get(exempt, i), "cidr"), &open))
            continue;
        if (prefix_contains(&open, &range))
            return;
        has_hole = has_hole || prefix_contains(&range, &open);
    }
    if (!has_hole) {
        json_auto_t *peer = peer_of_prefix(range);
        json_array_append(list, DIG(peer, "cidr"));
        return;
    }
    unsigned bit = range.length++;
    add_closed(list, range, exempt);
    range.address.bytes[bit / 8] |= 0x80 >> bit % 8;
    add_closed(list, range, exempt);
}

json_t *closed_ranges(const json_t *exempt)
{
    static const struct prefix unique_local = {{AF_INET6, {0xfc}}, 7};
    static const struct prefix link_local = {{AF_INET6, {0xfe, 0x80}}, 10};
    json_t *list = json_array();
    for (const struct prefix *range = private_ipv4_ranges; range->length; range++)
        add_closed(list, *range, exempt);
    add_closed(list, unique_local, exempt);
    add_closed(list, link_local, exempt);
    return list;
}
