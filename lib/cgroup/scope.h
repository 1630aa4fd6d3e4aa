/* A scope of systemd's for the sandboxes: a delegated subtree that outlasts the manager's own unit.
 *
 * systemd starts a scope only around a process, and ends it with its last one. So a placeholder, a `cat` on a
 * pipe of ours, stays in it for as long as we live. After that the leased sandboxes alone keep it. */
#pragma once

#include "lib/cgroup/systemd.h"

struct scope;

/* With a placeholder, in `slice`. NULL on failure. */
struct scope *scope_start_beside(enum systemd_instance instance, const char *slice, struct error *err);
/* In the user's instance, with this process in place of the placeholder. */
struct scope *scope_start_around_us(struct error *err);

const char *scope_folder(const struct scope *scope);
/* Starts it again at the same folder, if someone has stopped it. */
int scope_revive(struct scope *scope, struct error *err);
/* Accepts NULL. */
void scope_free(struct scope *scope);
