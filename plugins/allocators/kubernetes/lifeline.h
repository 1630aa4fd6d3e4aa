/* A connection to a pod that carries nothing. The guest exits when it closes, as it does when we die. */
#pragma once

#include <warmcell/host.h>

#include "lib/rules/address.h"

struct lifeline;

/* Tries until the guest takes it. */
struct lifeline *lifeline_throw(const struct warmcell_host *host, const struct address *pod);
/* Accepts NULL. */
void lifeline_cut(struct lifeline *lifeline);
