/* Copies that choose their destination as `cp -r` does: into a folder that is there, else to that very path.
 * They log each path that fails, and show a bar on a terminal when they take long. */
#pragma once

#include "sdk/c/warmcell.h"

/* An empty `remote` is the workdir. */
int copy_in(warmcell_sandbox *sandbox, const char *local, const char *remote, const char *const *exclude,
            struct warmcell_error *error);
int copy_out(warmcell_sandbox *sandbox, const char *remote, const char *local, struct warmcell_error *error);
