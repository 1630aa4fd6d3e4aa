/* Checks a libconfig group against a schema. warmcell's own settings and plugins' options share this. */
#pragma once

#include <libconfig.h>

#include "core/plugin/options.h"

/* Where we are, for messages. */
struct place {
    const char *file;
    const char *context; /* such as `pool "gpu": `, or "" */
    struct error *err;
};

/* Puts "FILE:LINE: CONTEXT" before the error that is in place->err. */
int place_locate(const struct place *place, const config_setting_t *setting);
#define place_refuse(place, setting, ...) \
    (error_fill((place)->err, EINVAL, __VA_ARGS__), place_locate(place, setting))

/* The member `name`, or else the group itself: the best line for a message about that setting. */
const config_setting_t *group_line_of(const config_setting_t *group, const char *name);
/* Accepts a NULL group. */
const config_setting_t *group_child(const config_setting_t *group, const char *name);

struct group_rules {
    const char *label; /* the start of a message, such as `estimator "NAME" has no option` */
    const struct warmcell_option *schema;
    const char *const *others; /* names that the caller reads itself */
};

/* Reads `group`, which may be NULL, into `values`. The caller clears them, also after a failure. */
int group_read(const struct place *place, const config_setting_t *group, const struct group_rules *rules,
               struct options *values);
