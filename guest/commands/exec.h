/* The calls that run commands. Their context is the struct guest. */
#pragma once

#include "rpc/call.h"

void serve_exec(struct rpc_call *call, const void *request, void *context);
void serve_set_environment(struct rpc_call *call, const void *request, void *context);
