/* Runs skopeo and umoci. They read what strangers wrote, so they see all of the host read-only but for one
 * folder. They die with this process. */
#pragma once

#include "lib/base/error.h"

/* The program's path, or NULL with the fix in `err`. */
char *tool_locate(const char *name, struct error *err);

/* From now on SIGINT, SIGTERM and SIGHUP only end the tool that runs, and fail the later ones. */
void tool_defer_signals(void);
/* The signal that came, or 0. */
int tool_interruption(void);

/* The error has the tool's last words, and is
 * EINVAL when the tool itself gave up, but ENOSPC when that was for want of space. */
int tool_run(const char *const *argv, const char *writable, struct error *err);
