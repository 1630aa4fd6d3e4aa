/* Copies into a sandbox as `cp -r` would: into `remote` if that is a folder, else to that name. */
#pragma once

#include "client/warmcell.h"

/* An empty `remote` is the workdir. */
int copy_in(warmcell_sandbox *sandbox, const char *local, const char *remote, struct warmcell_error *error);
