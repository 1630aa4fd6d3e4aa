/* The calls for commands that outlive the call that started them. Their context is the struct guest. */
#pragma once

#include "lib/rpc/call.h"

void serve_start(struct rpc_call *call, const void *request, void *context);
void serve_attach(struct rpc_call *call, const void *request, void *context);
void serve_send_input(struct rpc_call *call, const void *request, void *context);

struct guest;
/* Forgets every background command. All have ended, and none has a reader. */
void background_clear(struct guest *guest);
