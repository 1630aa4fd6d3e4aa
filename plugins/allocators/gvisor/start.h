/* Starts runsc as root: the host's if we are that, else the root of a user namespace of the sandbox's own.
 * runsc's --rootless would make such a namespace too, but then it refuses to restore and to use its network
 * stack. */
#pragma once

#include "lib/local/local.h"
#include "lib/runsc/surroundings.h"

/* [the thread of struct runtime's launch()] Sets launch->pidfd. It blocks. */
int start_runsc(struct launch *launch, const struct surroundings *surroundings, const char *const *argv,
                struct error *err);
