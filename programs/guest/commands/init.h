/* What the guest's first process does for the rest of its life: it forks keepers for the server, and reaps
 * them. It returns, which ends the sandbox, when the server has ended. */
#pragma once

#include "programs/guest/settings.h"

void init_run(const struct settings *settings, int server);
