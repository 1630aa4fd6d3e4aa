/* Does before "ready" what is slow only the first time, so that a client does not pay for it. */
#pragma once

#include "guest/guest.h"

/* Starts an empty script, which loads the shell and libc and leaves a keeper idle. Returns the keeper. */
int warm_up_begin(struct guest *guest, struct error *err);
/* Rehearses a TLS handshake, then waits for the script. Fails when the sandbox cannot run commands at all. */
int warm_up_finish(struct guest *guest, int keeper, struct error *err);
