/* Moves the store's log into its file on a thread of its own, since that waits for the disk. */
#pragma once

#include <sqlite3.h>

#include "lib/base/error.h"

struct checkpointer;

/* It takes that work from `writer`. NULL on failure. */
struct checkpointer *checkpointer_start(sqlite3 *writer, const char *path, struct error *err);
/* Accepts NULL. */
void checkpointer_stop(struct checkpointer *self);
