/* The guest's life. It prepares the sandbox, then splits:
 *
 *   init ── server    serves the calls that come over the channel; it has threads, and never forks
 *       └── keepers   one for each command that still has a process ── commands, as another user
 */
#pragma once

#include "programs/guest/settings.h"

/* Its stdin is the channel. It ends the process, and with it the sandbox. */
__attribute__((noreturn)) void guest_start(const struct settings *settings);
