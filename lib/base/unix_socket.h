/* Unix stream sockets, at paths of any length: a sockaddr holds only 107 bytes. Both return a descriptor
 * that is non-blocking and close-on-exec, or a negative errno. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

int unix_connect(const char *path, struct error *err);
/* The socket has `mode` and `group` (-1 for the default) before it accepts anyone. */
int unix_listen(const char *path, mode_t mode, gid_t group, struct error *err);

/* A name for `path` that fits a sockaddr, or NULL. It works while `*folder`, the caller's, stays open. */
char *unix_short_name(const char *path, int *folder, struct error *err);
/* The path in a gRPC target such as unix:/a/b or unix:///a/b, or NULL for any other target. */
const char *unix_target_path(const char *target);
