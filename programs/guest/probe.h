/* Tries one TCP connection, so that a policy can learn whether it is enforced. */
#pragma once

#include "lib/rpc/call.h"

/* Its context is the struct guest. */
void serve_probe(struct rpc_call *call, const void *request, void *context);
