/* The process that serves gRPC. It prints "ready" when both of its sockets listen, and returns only on
 * failure. */
#pragma once

#include "programs/guest/secret.h"
#include "programs/guest/settings.h"

/* `init` is the socket on which it asks for keepers. It wipes `secret` once it listens. */
int server_run(const struct settings *settings, struct secret *secret, int init, struct error *err);
