/* A cgroup for each sandbox, on cgroup v1 or v2. It holds the runtime's own processes too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_PIDS,
    CONTROLLERS,
};

/* Where this host lets us make cgroups. */
struct cgroups {
    bool unified;
    char *parents[CONTROLLERS]; /* NULL for a controller that cannot be used, */
    char *reason;               /* and why */
    struct strv exits;          /* the tops of other hierarchies, in which a sandbox must leave our cgroup */
    char *warning;              /* why limits that are set may not last, or NULL */
    struct subtree *subtree;    /* on v2 */
};

struct cgroup_limits {
    uint64_t memory;
    double cpus;
    uint64_t pids;
};

/* `parent` is a cgroup's path, such as "/", or NULL for the place that suits this host. Under systemd that
 * may be a new scope, into which this process may be moved; it ends with its last process. It blocks. */
void cgroups_probe(struct cgroups *cgroups, const char *parent);
void cgroups_clear(struct cgroups *cgroups);

/* A sandbox's folder for one controller, or NULL when that cannot be used. */
char *cgroup_folder(const struct cgroups *cgroups, enum controller controller, const char *id);
/* Adds the folders that a sandbox's cgroup has: one on v2, one for each controller on v1. */
void cgroup_folders(const struct cgroups *cgroups, const char *id, struct strv *folders);
/* Adds to `joins` the files by which a process joins. */
int cgroup_create(const struct cgroups *cgroups, const char *id, const struct cgroup_limits *limits,
                  struct strv *joins, struct error *err);
/* An idle cgroup gives way at once to any other work. */
int cgroup_set_idle(const struct cgroups *cgroups, const char *id, bool idle, struct error *err);

/* Whether the kernel has killed for memory in one folder, of any controller. */
bool cgroup_ran_out_of_memory(const char *folder);
/* Kills what is in one folder, and removes it. One that is missing is no error. It blocks. */
int cgroup_remove(const char *folder, struct error *err);
