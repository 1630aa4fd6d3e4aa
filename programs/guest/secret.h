/* What lets the manager and this guest know each other over TCP, until the fuse. */
#pragma once

#include "lib/rpc/identity.h"

struct secret {
    struct fingerprint manager;
    struct identity identity;
};

/* Fails unless the file is, or can be made, unreadable for commands by any path. */
int secret_read(struct secret *secret, const char *path, struct error *err);
void secret_wipe(struct secret *secret);
