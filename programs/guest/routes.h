/* The calls that a guest serves to its client. Their context is the struct guest. */
#pragma once

#include "lib/rpc/server.h"

extern const struct rpc_route guest_routes[];
