/* Gives a file root what the image has at its path. It is a copy, not an overlay, because the command user
 * must own it; so it counts against the sandbox's disk. No command is running yet. */
#pragma once

#include "lib/base/error.h"

/* To a new file of mode 0600. Returns -1 and sets errno. */
int copy_file(const char *from, const char *to);
/* Copies what is in `from` into the folder `to`, with modes and times. Devices and sockets are left out. The
 * copy goes to the command user, unless it keeps its owners. */
int seed_copy(const char *from, const char *to, bool keep_owners, struct error *err);
/* Makes `folder` ready to be mounted as the file root `target`. */
int seed_file_root(const char *folder, const char *target, struct error *err);
/* Inside a file root, the folders that lead somewhere are the command user's, like the rest. */
int make_user_folders(const char *path, struct error *err);
