/* One local sandbox as the host holds it. In the allocator's state folder:
 *
 *   ID/                 private; made first and removed last, so that it lists all that must be swept
 *   ID/cgroups          the folders of its cgroup
 *   ID/processes        the runtime's process, the sandbox's and the shim's, by names that outlive the
 * manager ID/log              the stderr of the runtime and the guest ID/shim.log         why the shim has
 * ended ID/bootstrap.sock   the shim's socket for the manager ID.sock             its socket for the client,
 * open to any user: mutual TLS guards it
 *
 * cell_start() and cell_remove() block, and only one of them runs at a time. */
#pragma once

#include <stdatomic.h>

#include "lib/base/random.h"
#include "lib/cgroup/cgroup.h"
#include "lib/local/local.h"

/* What the cells of one allocator share. It does not change while any is busy. */
struct site {
    const struct warmcell_host *host;
    struct runtime *runtime;
    struct cgroups cgroups;
    char *shim_path;
    int lifeline[2]; /* a pipe that only this process can write to, and never does */
};

struct cell {
    const struct site *site;
    char id[SANDBOX_ID_LENGTH + 1];
    char *folder;
    char *bootstrap_socket;
    char *data_socket;
    int runtime; /* pidfds, or -1 */
    int sandbox;
    int shim;
    atomic_bool
        awaited; /* else it starts or ends in an idle cgroup, so as not to slow down claims and commands */

    /* For cell_start(). */
    struct layout layout;
    struct cgroup_limits limits;
    uint64_t memory_threshold; /* where the shim has a command ended, below the cgroup's limit */
    uint64_t memory_setting;
    int public_listener; /* or -1 */
    bool dies_with_manager;
    int cancel; /* an eventfd that ends the wait for the guest */
};

void cell_init(struct cell *cell, const struct site *site, const char *id);
void cell_clear(struct cell *cell);

/* Returns when the shim listens. Whatever the result, cell_remove() cleans up. */
int cell_start(struct cell *cell, struct error *err);
/* Finds the processes of a cell that an earlier manager started. -ESRCH when it is dead. */
int cell_adopt(struct cell *cell, struct error *err);
/* Also for a cell that an earlier manager started, or that never existed. */
int cell_remove(struct cell *cell, struct error *err);

/* From any thread: it is awaited after all. */
int cell_hurry(struct cell *cell, struct error *err);

/* After its runtime or its shim has ended: a sentence on why, and one of WARMCELL_LOST_*. */
NEVER_NULL char *cell_cause_of_death(const struct cell *cell, uint32_t *reason);
