/* One sandbox in containerd: a container, its task and its snapshot, and a folder of ours. */
#pragma once

#include <stdatomic.h>

#include "lib/base/random.h"
#include "lib/oci/layout.h"
#include "plugins/allocators/kata/containerd.h"
#include "plugins/allocators/kata/shim.h"

#define CONTAINER_PREFIX "warmcell-"

/* What a pool's containers share. Nothing changes it once there is one. */
struct site {
    const struct warmcell_host *host;
    struct rpc_client *client;
    struct shim shim;
    const char *namespace;
    const char *snapshotter;
    const char *shim_config; /* may be NULL */
    const char *cgroup_parent;
    uint32_t first_id;

    char *image;     /* may be NULL */
    uint64_t memory; /* with the disk, which is in memory */
    double cpus;
    uint32_t pids;
};

struct container {
    const struct site *site;
    char id[SANDBOX_ID_LENGTH + 1];
    char *name;
    char *folder;
    char *endpoint; /* of its data port */
    int output;     /* a FIFO with what the guest has printed */

    /* For container_start(). */
    struct layout layout;
    char *secret;
    bool dies_with_manager;
    atomic_bool cancelled;

    /* With `dies_with_manager`: a pipe that only we hold, and the child that waits for its end. */
    int lifeline;
    int watchdog;
};

void container_init(struct container *container, const struct site *site, const char *id);
/* Changes nothing in containerd. */
void container_clear(struct container *container);
/* Once the guest has read it. */
void container_remove_secret(const struct container *container);
/* What the guest said last, for a message. */
NEVER_NULL char *container_last_words(const struct container *container);

/* These block. */
int container_start(struct container *container, struct error *err);
int container_adopt(struct container *container, struct error *err);
int container_remove(struct container *container, struct error *err);
/* 1 while its task runs, 0 when that has ended or is gone, or a negative errno. */
int container_is_alive(const struct site *site, const char *id, struct error *err);
/* Adds the ids of all that this owner has. */
int containers_list(const struct site *site, struct strv *ids, struct error *err);
