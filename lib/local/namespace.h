/* The network namespace that a policy has made for a local sandbox. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"

/* [on a thread that is never used for anything else] Moves the thread, and so the runtime that it starts,
 * into it. A runtime may take over every address that it finds, so a namespace with any but these is refused.
 */
int namespace_enter(const char *path, const struct strv *addresses, struct error *err);
