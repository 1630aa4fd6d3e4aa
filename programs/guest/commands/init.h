/* What the first process does for the rest of its life: it forks keepers for the server and reaps orphans. It
 * returns, which ends the sandbox, when the server dies or the lifeline closes. A server is never restarted,
 * since that would make the fuse whole again. */
#pragma once

#include "programs/guest/settings.h"

int init_run(const struct settings *settings, int server, struct error *err);
