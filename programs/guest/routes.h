/* The calls that a guest serves. Their context is the struct guest. */
#pragma once

#include "lib/rpc/call.h"

extern const struct rpc_route guest_routes[];
