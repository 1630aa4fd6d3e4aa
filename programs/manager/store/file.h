/* The lease store's file: its format, and the checks that come before anything is written to it. */
#pragma once

#include <sqlite3.h>

#include "lib/base/error.h"

/* Makes it if it is missing. One that is damaged, or of a later format, is an error and is not changed. */
int store_file_prepare(const char *path, struct error *err);
/* NULL on failure. A commit survives the death of the process, but waits for no disk. */
sqlite3 *store_file_connect(const char *path, struct error *err);
/* A write that changes nothing. */
int store_file_touch(sqlite3 *database);
