/* A pool's allocator and policy, opened and found to fit each other. Nothing has been started. */
#pragma once

#include "core/engine/engine.h"
#include "core/plugin/instance.h"

struct assembly {
    const struct pool_config *config;
    struct instance *allocator;

    struct instance *policy; /* may be NULL */
    struct warmcell_sandbox_settings settings;
    struct warmcell_allocator_info info;
    uint32_t attachment;
    uint32_t rule_kinds; /* that the policy enforces */
    char *shim_path;
    char *guest_path;
    struct strv guest_args;
};

struct assembly_setup {
    uv_loop_t *loop;
    unsigned generation;
    struct instance_events events;
};

/* An error has the file and the line. Close the assembly after a failure too. */
int assembly_open(struct assembly *assembly, const struct config *config, const struct pool_config *pool,
                  struct assembly_setup where, struct error *err);
void assembly_close(struct assembly *assembly);
/* It stands apart, since it can be swapped under a pool's sandboxes. NULL on failure. */
struct instance *assembly_open_estimator(const struct config *config, const struct pool_config *pool,
                                         struct error *err);

/* The policy's start() and retire(), where it has them. */
int assembly_start_policy(const struct assembly *assembly, const struct config *config, bool is_private,
                          struct error *err);
int assembly_retire_policy(const struct assembly *assembly, struct error *err);
/* Whether a claim may have this rule. An error names the rule and the reason. */
int assembly_grants(const struct assembly *assembly, const struct warmcell_rule *rule, struct error *err);
/* The part of that which `egress` decides. */
int assembly_permits(const struct pool_config *pool, const struct warmcell_rule *rule, struct error *err);

/* `pool` may be a later config than the assembly's own. */
struct pool_limits assembly_limits(const struct assembly *assembly, const struct pool_config *pool);
const char *assembly_isolation(const struct assembly *assembly);
/* Adds the names of the limits that cannot be enforced here. */
void assembly_unenforced(const struct assembly *assembly, struct strv *names);
/* A sentence about them, with the cause and the fix; NULL when all are enforced. */
char *assembly_unenforced_warning(const struct assembly *assembly);
