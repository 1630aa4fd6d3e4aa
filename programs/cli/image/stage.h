/* Puts a source where skopeo can read it. */
#pragma once

#include "lib/base/error.h"

/* Makes `staged` a symlink to `path`, since to skopeo a path ends at its first colon. A file in gzip is
 * unpacked to there instead, since skopeo 1.9 fails on such an archive of `docker save`. */
int stage_file(const char *path, const char *staged, struct error *err);
