/* One entry of `pools`. */
#pragma once

#include "core/config/config.h"
#include "core/config/group.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

struct config_reader {
    struct place place;
    struct config *config;
    const char *folder;
    const char *default_allocator;
    bool is_private;
    const struct stored_pool *stored; /* NULL for a whole config */
};

/* `pool` is the last of the reader's config so far. Clear it after a failure too. */
int pool_config_read(struct config_reader reader, const config_setting_t *group, struct pool_config *pool);
void pool_config_clear(struct pool_config *pool);
