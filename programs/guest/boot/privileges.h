/* Who the guest's processes and threads are. */
#pragma once

#include "lib/base/error.h"

/* Keeps only what it takes to run and kill commands, for this process and all that it starts. */
int privileges_reduce(struct error *err);

/* These change the calling thread alone, are safe after vfork(), and return -1 with errno. */

/* For good, and with no capability. */
int privileges_become_user(void);
/* For file access. The real and saved ids stay, so that commands still cannot signal or trace the thread. */
int privileges_act_as_user(void);
