/* The process that serves gRPC. It prints "ready" when both of its sockets listen, and returns only on
 * failure. */
#pragma once

#include "guest/settings.h"

/* `init` is the socket on which it asks for keepers. */
int server_run(const struct settings *settings, int init, struct error *err);
