/* The shim as the first process of a pod, a virtual machine or any other sandbox, with the guest as its
 * child. docs/plugins.md describes the arguments. */
#pragma once

#include "lib/base/error.h"

/* Returns 0 after --install or --prepare, and otherwise only on failure. */
int inside_run(char **argv, struct error *err);
