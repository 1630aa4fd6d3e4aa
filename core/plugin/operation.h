/* A call to a plugin that finishes later. However the plugin behaves, `done` runs at most once, from the loop
 * and never inside the plugin or the caller, and by the deadline. */
#pragma once

#include "core/plugin/instance.h"

struct operation;

struct operation_handler {
    /* Copies what it needs of a result, which may be NULL, and does nothing else. May be NULL. */
    int (*capture)(void *context, const void *result, struct error *err);
    /* `failure` is NULL on success. The operation is gone by then. */
    void (*done)(void *context, const struct error *failure);
};

/* `what` names the call in messages. `*slot` holds the operation until it is done or abandoned, then NULL.
 * The result is the id to give to the plugin. */
warmcell_op operation_begin(struct operation **slot, struct instance *instance, const char *what,
                            int64_t timeout, const struct operation_handler *handler, void *context);
/* Takes what the plugin's call returned. */
void operation_called(struct operation *operation, int32_t status);
/* `done` will not run. Accepts an empty slot. */
void operation_abandon(struct operation **slot);

/* The host's finished(). */
void operation_finished(const struct warmcell_host *host, warmcell_op id, int32_t status, const char *message,
                        const void *result);
