/* The process that serves calls. It returns 0 when the shim has gone. */
#pragma once

#include "programs/guest/settings.h"

/* `init` is the socket on which it asks for keepers. */
int server_run(const struct settings *settings, int channel, int init, struct error *err);
