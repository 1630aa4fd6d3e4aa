/* A pool's `sandbox` group. */
#pragma once

#include <stdint.h>

#include "lib/base/strv.h"

#define SANDBOX_HOME "/home/user"

struct sandbox_config {
    char *rootfs; /* "host", an absolute path, or NULL when there is an image */
    char *image;  /* as it was written, or NULL */
    int64_t memory;
    int64_t disk;
    double cpus;
    uint32_t pids;
    int64_t max_commands;
    int64_t max_script;
    int64_t max_env;
    int64_t backlog;
    struct strv file_roots; /* the workdir first */
    struct strv env;
    struct strv mount_sources;
    struct strv mount_targets;
};

struct place;
struct config_setting_t;

/* `group` may be NULL. Relative paths on the host start at `folder`. */
int sandbox_config_read(struct sandbox_config *sandbox, const struct place *place,
                        const struct config_setting_t *group, const char *folder);
void sandbox_config_clear(struct sandbox_config *sandbox);

/* The arguments that tell a guest what it needs of this, whatever the allocator. */
void sandbox_config_guest_args(const struct sandbox_config *sandbox, struct strv *args);
