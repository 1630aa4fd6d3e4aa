/* A keeper runs one command at a time and is the subreaper of all that it starts, so that nothing can slip
 * away from a timeout by setsid() or a double fork. It keeps the guest's user, so commands cannot kill it. */
#pragma once

#include "programs/guest/settings.h"

void keeper_run(const struct settings *settings, int server);
