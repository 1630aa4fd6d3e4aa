/* The shim on the host has no right to signal its sandbox. Its parent keeps that one right, and uses it to
 * stop and wake that one process when the shim asks, and to kill it when the shim has ended. It reads nothing
 * that the guest or a client has sent. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/* Forks, and returns in the child alone, with the descriptor to ask on. The parent keeps no descriptor but
 * `sandbox`, a pidfd, which the child closes. `kernel` is that process's pid, or 0 if it is never to be
 * stopped. */
int signaller_start(int sandbox, pid_t kernel, struct error *err);
/* Stops the sandbox's process, or lets it go on. Requests take effect in their order. */
void signaller_set_stopped(int signaller, bool stopped);
