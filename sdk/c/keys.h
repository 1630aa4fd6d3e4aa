/* A key for each claim. From a manager object's second claim on, the next key is made ahead on a thread,
 * since making one is a fifth of a claim's time. No key is given out twice. */
#pragma once

#include "lib/tls/identity.h"

struct keys;

NEVER_NULL struct keys *keys_new(void);
void keys_free(struct keys *keys);
int keys_take(struct keys *keys, struct identity *identity, struct error *err);
