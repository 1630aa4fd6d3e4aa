/* Tries one TCP connection, so that a policy can learn whether it is enforced. */
#pragma once

#include <uv.h>

#include "lib/rpc/call.h"

/* Finishes the call. */
void probe_start(uv_loop_t *loop, struct rpc_call *call, const PROTO(ProbeRequest) * request);
