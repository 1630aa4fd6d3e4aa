/* What lets the manager and this shim know each other over TCP, until the fuse. */
#pragma once

#include "lib/tls/identity.h"

struct secret {
    struct fingerprint manager;
    struct identity identity;
};

/* Fails unless the file is, or can be made, unreadable for commands by any path. */
int secret_open(const char *path, struct error *err);
/* `path` is for the message. */
int secret_read(struct secret *secret, int fd, const char *path, struct error *err);
void secret_wipe(struct secret *secret);
