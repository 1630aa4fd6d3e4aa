/* Work that is done before "ready", so that the first claim and the first command need not wait for it. */
#pragma once

#include "programs/guest/guest.h"

/* Rehearses a TLS handshake, and waits for the first shell, which proves that a command can start. */
int warm_up(struct guest *guest, struct error *err);
