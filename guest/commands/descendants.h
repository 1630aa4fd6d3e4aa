/* Kills all that descends from the calling process, which is a subreaper. Repeat it until no child is left.
 */
#pragma once

#include <sys/types.h>

/* `group` is a process group among them to stop first, or 0. */
void descendants_kill(pid_t group);
