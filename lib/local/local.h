/* An allocator for any runtime that runs on this host as a child process. A plugin supplies a struct runtime,
 * and puts LOCAL_ALLOCATOR_CALLS into its table. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/oci/layout.h"

/* In a sandbox's folder: the runtime puts here, in decimal, the pid whose death ends the sandbox. */
#define LOCAL_PID_FILE "sandbox.pid"

struct launch {
    const struct warmcell_host *host;
    const char *id;
    const char *folder;   /* the sandbox's own; the runtime may keep anything in it */
    const char *programs; /* the folder of the shim and of warmcell's other helper programs */
    struct layout *layout;
    int stdio[3]; /* for the guest */
    const char *const *cgroups;
    int pidfd; /* out: the runtime's process, set as soon as there is one; it must end when the sandbox does
                */
};

struct runtime {
    char *description;
    uint32_t isolation;
    uint64_t memory_overhead;
    uint64_t longest_fill; /* the memory that one read() can fill after its process has been killed */
    uint32_t host_tasks_per_process;
    bool sleeps; /* the shim stops the process of LOCAL_PID_FILE while the sandbox is idle: once it is
                    claimed, */
    bool sleeps_unclaimed; /* and before */
    /* [a thread that ends with the start, and is in the layout's network namespace if it has one] */
    int (*launch)(const struct runtime *runtime, struct launch *launch, struct error *err);
    void (*free)(struct runtime *runtime);
};

#define LOCAL_OPTIONS \
    { \
        .name = "cgroup_parent", .type = WARMCELL_OPTION_STRING, \
        .help = "an existing cgroup for the sandboxes' cgroups; by default a scope of systemd's, or else " \
                "the top cgroup" \
    }

/* The end of a plugin's open(). It takes the runtime, also when it fails. */
int32_t local_open(const struct warmcell_host *host, struct runtime *runtime, void **self,
                   struct warmcell_message *failure);

void local_close(void *self);
int32_t local_describe(void *self, const struct warmcell_sandbox_settings *settings,
                       struct warmcell_allocator_info *info, struct warmcell_message *failure);
int32_t local_create(void *self, warmcell_op op, const struct warmcell_sandbox_spec *spec);
int32_t local_destroy(void *self, warmcell_op op, const char *id);
int32_t local_list(void *self, warmcell_op op);
int32_t local_adopt(void *self, warmcell_op op, const char *id);
void local_phase(void *self, const char *id, uint32_t phase);

#define LOCAL_ALLOCATOR_CALLS(open_call) \
    .common = {.size = sizeof(struct warmcell_allocator), .open = (open_call), .close = local_close}, \
    .describe = local_describe, .create = local_create, .destroy = local_destroy, .list = local_list, \
    .adopt = local_adopt, .phase = local_phase
