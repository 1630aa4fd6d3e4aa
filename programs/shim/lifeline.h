/* A lifeline across a network, for a sandbox that must die with a manager which is not its parent. */
#pragma once

#include "programs/guest/settings.h"

/* Waits for one connection to --lifeline-port, and makes it the stdin that --lifeline watches. */
int lifeline_accept(struct settings *settings, struct error *err);
