/* Copies that choose their destination as `cp -r` does: into a folder that is there, else to that very path.
 * They log each path that fails, and show a bar on a terminal when they take long. */
#pragma once

#include "lib/base/error.h"
#include "sdk/c/warmcell.h"

/* An empty `remote` is the workdir. */
int copy_in(warmcell_sandbox *sandbox, const char *local, const char *remote, const char *const *exclude,
            struct warmcell_error *error);
/* `max_bytes` is 0 for the sandbox's disk. */
int copy_out(warmcell_sandbox *sandbox, const char *remote, const char *local, uint64_t max_bytes,
             struct warmcell_error *error);

/* Has SIGINT, SIGTERM and SIGHUP take back a copy_out() before they end the program. Call it before any
 * thread is started. A session does the same by itself. */
int copy_undo_on_signals(struct error *err);
