/* The OCI config of a sandbox, as its shim needs it. */
#pragma once

#include "plugins/allocators/kata/container.h"

/* As JSON, or NULL. It adds to the guest's arguments. */
char *spec_write(const struct site *site, struct layout *layout, const char *name, struct error *err);
