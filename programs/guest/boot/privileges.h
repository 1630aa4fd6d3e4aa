/* Who the guest's processes and threads are. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/* Gives up all capabilities but these, and any way to new ones, and hides its memory from its own user. */
int privileges_keep_only(uint32_t capabilities, struct error *err);
/* Keeps only what it takes to run and kill commands, for this process and all that it starts. */
int privileges_reduce(struct error *err);

/* These change the calling thread alone, are safe after vfork(), and return -1 with errno. */

/* Becomes the command user with no capability, and no way back. */
int privileges_become_user(void);
/* For file access. The real and saved ids stay, so that commands still cannot signal or trace the thread. */
int privileges_act_as_user(void);
