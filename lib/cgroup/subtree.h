/* The part of the v2 hierarchy in which we may make the sandboxes' cgroups. docs/cgroups.md gives the rules.
 */
#pragma once

#include "lib/base/error.h"

struct subtree;

/* `parent` is a cgroup's path, or NULL to find or ask for one. It changes no cgroup but through systemd,
 * which may move this process. NULL when there is no place, with the reason. It blocks. */
struct subtree *subtree_open(const char *parent, struct error *err);
/* Leaves the cgroup as it was found, unless sandboxes or other managers still use it. Accepts NULL. */
void subtree_close(struct subtree *subtree);

const char *subtree_folder(const struct subtree *subtree);
/* Whether it is a cgroup that systemd manages and has not delegated. */
bool subtree_belongs_to_systemd(const struct subtree *subtree);

/* [any thread] Before each new child: makes sure that it will have `controllers`, which ends with NULL. */
int subtree_prepare(struct subtree *subtree, const char *const *controllers, struct error *err);
