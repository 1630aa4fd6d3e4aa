/* The shim on the host; see lib/channel/beside.h. */
#pragma once

#include "lib/base/error.h"

/* Returns only on failure. */
int beside_run(char **argv, struct error *err);
