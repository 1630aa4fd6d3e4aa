/* The daemon: it drives the engine and the plugins from one loop, and serves the control API. */
#pragma once

#include "core/config/config.h"

struct manager_options {
    /* A private manager serves one process. Its caller has made and locked the state folder, its sandboxes
     * die with it, and a start that fails ends the claim that waits for it. */
    bool is_private;
    /* It stops when this descriptor turns readable. -1 for none. */
    int lifeline;
    /* It destroys what an earlier manager left in the state folder, and returns. */
    bool only_sweep;
    /* Called once it takes claims. May be NULL. */
    void (*started)(void *context);
    void *context;
};

/* Runs until SIGTERM or SIGINT, then destroys the sandboxes that are not leased; a private one, all. ENOEXEC
 * means that the config's plugins refused it. After EBUSY from a manager that had started, a plugin is still
 * running: exit, and do not free the config. */
int manager_run(struct config *config, const struct manager_options *options, struct error *err);

/* Opens each pool's plugins, shows the result to `visit`, and closes them. It starts nothing. */
struct assembly;
int manager_check(const struct config *config, void (*visit)(const struct assembly *assembly, void *context),
                  void *context, struct error *err);
