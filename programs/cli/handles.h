/* The handles that `claim` saves, one file for each sandbox. */
#pragma once

#include "lib/base/error.h"
#include "sdk/c/warmcell.h"

/* Makes the folder, so that a claim cannot fail for want of it after it has taken a sandbox. */
int handles_prepare(struct error *err);
int handle_save(const warmcell_sandbox *sandbox, struct error *err);
void handle_remove(const char *id);

/* The sandbox does not renew itself. WARMCELL_ERROR_NOT_FOUND when there is no handle. */
/* `flags` are those of warmcell_connect(). */
int handle_open(const char *id, uint32_t flags, warmcell_sandbox **sandbox, struct warmcell_error *error);

void sandbox_close_at(warmcell_sandbox **sandbox);
void manager_close_at(warmcell_manager **manager);
#define autosandbox __attribute__((cleanup(sandbox_close_at)))
#define automanager __attribute__((cleanup(manager_close_at)))
