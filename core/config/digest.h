/* Tells whether part of a config has changed, whatever its layout, its comments and its order. */
#pragma once

#include <libconfig.h>
#include <stdint.h>

/* Of the members of `group` with these names, which may be missing. */
uint64_t digest_members(uint64_t seed, const config_setting_t *group, const char *const *names);
