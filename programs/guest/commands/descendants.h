/* All that descends from the calling process, which is a subreaper. */
#pragma once

#include <sys/types.h>

/* Repeat it until no child is left. `group` is a process group among them to stop first, or 0. */
void descendants_kill(pid_t group);
/* In one pass, so it may miss a process that is being started. */
void descendants_signal(int number);
