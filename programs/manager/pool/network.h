/* The manager's own copy of the network that a policy made for a sandbox. */
#pragma once

#include <warmcell/network.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/rules/address.h"

struct network {
    struct warmcell_network view; /* it points into the rest */
    char *namespace_path;
    int own_listener; /* or -1 */
    struct strv addresses;
    struct strv resolvers;
    struct strv labels;
};

NEVER_NULL struct network *network_copy(const void *from_plugin);
/* Accepts NULL. */
void network_free(struct network *network);
/* Gives it a `public_listener` at `address`, on any free port. */
int network_listen(struct network *network, const struct address *address, struct error *err);
