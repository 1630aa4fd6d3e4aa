/* Whether a sandbox whose kernel was sent SIGSTOP has come to rest. gVisor runs the sandbox's programs in
 * child processes, its stubs. One that was doing a job for the kernel spins until the kernel listens again.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Also true where /proc hides it, or has no lists of children. */
bool is_still(pid_t kernel);
