/* An OCI bundle: config.json, and a root that has nothing but mount points. */
#pragma once

#include "base/error.h"
#include "plugins/common/layout.h"

/* `sockets` is the host's folder for LAYOUT_SOCKETS. */
int bundle_write(const char *folder, const struct layout *layout, const char *sockets, struct error *err);
