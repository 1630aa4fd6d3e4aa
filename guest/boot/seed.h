/* Gives a file root what the image has at its path. It is a copy, not an overlay, because the command user
 * must own it; so it counts against the sandbox's disk. No command is running yet. */
#pragma once

#include "base/error.h"

/* Copies what is in `from` into the folder `to`, with modes and times. Devices and sockets are left out. */
int seed_copy(const char *from, const char *to, struct error *err);
