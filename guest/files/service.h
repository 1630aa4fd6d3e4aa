/* The file calls. Their context is the struct guest. */
#pragma once

#include "rpc/call.h"

void serve_write_files(struct rpc_call *call, const void *request, void *context);
void serve_write_file(struct rpc_call *call, const void *request, void *context);
void serve_stat(struct rpc_call *call, const void *request, void *context);
