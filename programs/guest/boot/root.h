/* Puts the sandbox's file tree together from the pieces that the allocator mounted, and moves into it.
 *
 * The guest does this, not the runtime, because only from inside can all file roots share one size limit, and
 * because runtimes make their mount points by writing into the image. What was outside the new root, such as
 * the guest's own program, is out of reach afterwards. */
#pragma once

#include "programs/guest/settings.h"

int root_build(const struct settings *settings, struct error *err);
