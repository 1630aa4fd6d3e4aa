/* The client's side of the guest's calls, in place of lib/rpc/call.c and the network. Requests go through the
 * real decoder, and each response is encoded and decoded again. */
#pragma once

#include "lib/rpc/call.h"

/* The content of a file outside the roots. No response may hold it. */
extern char calls_secret[33];
bool calls_has_secret(const uint8_t *data, size_t size);

void calls_start(const struct rpc_route *route, void *context, const uint8_t *request, size_t size);
/* For the latest call that waits for a request; a NULL one ends its stream. */
void calls_continue(const uint8_t *request, size_t size);
/* The client of the latest call leaves. False when all have. */
bool calls_cancel(void);
/* Runs the callbacks that are due, and frees the calls that are finished. Returns how many are not. */
size_t calls_settle(void);
