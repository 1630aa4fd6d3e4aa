/* One plugin serving one pool, and the host services of <warmcell/host.h> that it was given. */
#pragma once

#include <uv.h>

#include "core/config/config.h"
#include "lib/base/mailbox.h"
#include "lib/rules/address.h"

/* A policy's call of host->canary(). */
struct canary_order {
    struct address address;
    uint16_t port;
    void (*callback)(void *argument, int32_t outcome, const char *message);
    void *argument;
};

/* The driver's ears. The first two are called from the loop, never from inside the plugin. */
struct instance_events {
    void (*lost)(void *context, const char *id, uint32_t reason, const char *message);
    void (*problem)(void *context, const char *message);
    /* These two run inside the plugin's call, and may be NULL. */
    void (*refused)(void *context, uint64_t count);
    /* False when it takes no order now. */
    bool (*canary)(void *context, const struct canary_order *order);
    void *context;
};

/* What a simulation puts in place of the clock and of the kernel's random numbers. */
struct instance_world {
    int64_t (*now)(struct instance_world *world);
    void (*random)(struct instance_world *world, void *buffer, size_t size);
};

struct instance {
    struct warmcell_host host;
    const struct plugin *plugin;
    const struct options *options;
    void *self; /* the plugin's */
    bool open;
    char *state_dir;
    char owner[17];
    struct instance_world *world; /* NULL for the real one */

    /* An estimator has none of the rest. */
    uv_loop_t *loop;
    struct instance_events events;
    struct mailbox mailbox;
    uv_poll_t mail;
    void *handles;
    void *operations;
    uint64_t last_id;
    unsigned working; /* calls of work() that are not done */
    bool closing;
};

enum {
    MAX_GENERATIONS = 256 /* of one pool at a time */
};

struct instance_setup {
    const char *pool;
    unsigned generation;   /* below MAX_GENERATIONS */
    const char *state_dir; /* the manager's, canonical */
    const char *manager_id;
    uv_loop_t *loop;
    struct instance_events events;
    struct instance_world *world; /* may be NULL */
};

/* `choice` and the pool's name outlive the instance. NULL on failure. */
struct instance *instance_open(const struct plugin_config *choice, const struct instance_setup *setup,
                               struct error *err);
/* Only while `working` is 0. The loop must run once more to free all. Accepts NULL. */
void instance_close(struct instance *instance);

/* Calls an estimator, on the caller's thread. */
int instance_decide(const struct instance *estimator, const struct warmcell_observation *observation,
                    struct warmcell_decision *decision, struct error *err);

static inline struct instance *instance_of(const struct warmcell_host *host)
{
    return CONTAINER_OF(host, struct instance, host);
}

/* For instance.c, from services.c: the host calls that need a loop. services_stop() frees the instance. */
int services_start(struct instance *instance, struct error *err);
void services_stop(struct instance *instance);
