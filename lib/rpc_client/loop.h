/* Brings libgrpc's events to an event loop. Requests on it are used from that loop's thread only. */
#pragma once

#include <stdbool.h>

#include "lib/base/error.h"

struct rpc_loop;

struct rpc_loop *rpc_loop_new(struct error *err);
/* Cancel its requests first; their last callbacks run in here. Accepts NULL. */
void rpc_loop_free(struct rpc_loop *loop);

/* Call rpc_loop_dispatch(), which runs the callbacks, whenever this descriptor is readable. */
int rpc_loop_fd(const struct rpc_loop *loop);
void rpc_loop_dispatch(struct rpc_loop *loop);
