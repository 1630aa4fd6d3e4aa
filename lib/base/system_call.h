/* Turning off a system call that a runtime gets wrong. It is no wall: it does not check the architecture. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/* Makes the call say "not supported", for this thread and all that it starts. It needs CAP_SYS_ADMIN, or
 * PR_SET_NO_NEW_PRIVS. */
int system_call_disable(uint32_t number, struct error *err);
