/* The host's ids behind a sandbox's two users. The guest is whoever runs the manager; commands get an id that
 * owns nothing on the host. */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <warmcell/host.h>

#include "lib/base/error.h"

struct id_range {
    uint32_t first;
    uint32_t count;
    char *helper; /* newuidmap or newgidmap; NULL for root, who needs neither */
};

struct id_ranges {
    struct id_range users;
    struct id_range groups;
};

/* For root, 65536 ids from `first_for_root`; for others, their subordinate ids. */
int id_ranges_find(struct id_ranges *ranges, uint32_t first_for_root, struct error *err);
void id_ranges_clear(struct id_ranges *ranges);
/* Sets the maps of the new user namespace that `pid` is in. It blocks. */
int id_ranges_map(const struct id_ranges *ranges, const struct warmcell_host *host, pid_t pid,
                  struct error *err);
