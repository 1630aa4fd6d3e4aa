/* The guest's arguments. The host shows them to anyone, so they hold no secret. docs/plugins.md describes
 * each. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/base/units.h"

#define SHIM_PROGRAM "warmcell-shim"

enum {
    COMMAND_UID = 1000
}; /* and its group */

struct settings {
    /* From the core. */
    struct strv file_roots; /* the workdir first */
    struct strv env;
    uint64_t pids;
    uint64_t max_commands;
    uint64_t max_script;
    uint64_t max_env;
    uint64_t backlog;

    /* From the allocator. */
    const char *id;
    struct strv resolvers;
    bool commands_die_first;
    bool no_lgetxattr;

    /* From an allocator that has the guest put the root together. */
    const char *staging_dir;
    const char *image_dir;
    uint64_t disk;
    struct strv bind_sources;
    struct strv bind_targets;
    struct strv link_targets;
    struct strv link_paths;

    /* From an allocator whose guest cannot mount; see boot/container.h. */
    const char *install_path;
    const char *prepared_etc;
    bool in_container;

    /* For a shim that is inside the sandbox. */
    const char *socket_dir;  /* may be NULL when there are both ports */
    uint64_t port;           /* where it serves its client over TCP; 0 for nowhere */
    uint64_t bootstrap_port; /* in place of the bootstrap socket; 0 for none */
    const char *secret_path;
    bool lifeline;
    uint64_t lifeline_port;
};

int settings_parse(struct settings *settings, char **argv, struct error *err);

/* "4 MB", for the message that names a limit. */
struct unit_text limit_text(uint64_t bytes);
