/* On v2, a cgroup other than the real root can have processes, or children with controllers, but not both. So
 * the processes of one that was delegated to us move into a child of it, the leaf. */
#pragma once

#include "lib/base/error.h"

#define LEAF_NAME "warmcell.leaf"

/* Whether `folder` has processes that keep its children from having controllers. */
bool leaf_is_needed(const char *folder);
/* Moves them, if there are any, and writes `controllers`, such as "+memory +cpu", to its
 * cgroup.subtree_control.
 */
int leaf_enable_controllers(const char *folder, const char *controllers, struct error *err);
/* Undoes that, if there is a leaf and no other child. */
void leaf_remove(const char *folder);
