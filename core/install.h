/* Where the running program's own files are, in a build folder or under any install prefix. */
#pragma once

#include "lib/base/memory.h"

/* `name` is such as "plugins" or "guest/warmcell-shim". The result is absolute, and may not exist. */
NEVER_NULL char *install_path(const char *name);
