/* Turns a job into a running process of the command user. */
#pragma once

#include "programs/guest/commands/link.h"
#include "programs/guest/settings.h"

/* Returns the pid, or -1 with the kind and the value of `failure` filled in. A program that cannot be found
 * or run is no failure here: its process says so on stderr and exits with 127 or 126, as a shell's would. */
pid_t launch(const struct settings *settings, const struct job *job, const int *descriptors,
             struct verdict *failure);
