/* A pool's `egress` group. */
#pragma once

#include "lib/rules/rules.h"

struct egress_config {
    struct rules always;
    struct rules permit;
    struct rules private_ranges;
    bool permits_all; /* no file can say this */
};

struct place;
struct config_setting_t;

/* `group` may be NULL. */
int egress_config_read(struct egress_config *egress, const struct place *place,
                       const struct config_setting_t *group);
void egress_config_clear(struct egress_config *egress);
