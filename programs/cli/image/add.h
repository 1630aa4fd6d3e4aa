/* Puts an image into the store: skopeo copies it to an OCI layout, and umoci unpacks that. */
#pragma once

#include "programs/cli/image/source.h"

/* All or nothing. EINVAL for a bad input file. After SIGINT, SIGTERM or SIGHUP it cleans up, and then the
 * process dies of that signal. */
int image_add(const char *store_path, const char *name, const struct source *source, bool insecure,
              struct error *err);
