/* The `spawn` service of <warmcell/host.h>. */
#pragma once

#include <warmcell/host.h>

#include "lib/base/error.h"

/* Returns a pidfd. */
int spawn_child(const struct warmcell_spawn *request, int32_t *pid, struct error *err);
