/* The `manager` group. */
#pragma once

#include "core/config/config.h"
#include "core/config/group.h"

/* `group` may be NULL. Relative paths start at `folder`. For a private manager, only `plugin_path` matters.
 */
int manager_config_read(struct config *config, const struct place *place, const config_setting_t *group,
                        const char *folder, bool is_private);
