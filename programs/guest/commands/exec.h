/* The calls for a command that lives as long as its call, and those that act on any command. Their context is
 * the struct guest. */
#pragma once

#include "lib/rpc/call.h"

void serve_exec(struct rpc_call *call, const void *request, void *context);
void serve_signal(struct rpc_call *call, const void *request, void *context);
void serve_resize(struct rpc_call *call, const void *request, void *context);
void serve_set_environment(struct rpc_call *call, const void *request, void *context);
