/* Where warmcell keeps things when nobody says otherwise. Every result is the caller's to free. */
#pragma once

#include "lib/base/error.h"

#define SYSTEM_RUNTIME_FOLDER "/run/warmcell"
#define MANAGER_SOCKET_NAME "manager.sock"
#define IMAGES_VARIABLE "WARMCELL_IMAGES"

/* /run/warmcell for root; for others, "warmcell" in XDG_RUNTIME_DIR, or else /tmp/warmcell-UID. */
NEVER_NULL char *place_runtime_folder(void);
/* Where short-lived folders go: XDG_RUNTIME_DIR, TMPDIR or /tmp. */
NEVER_NULL char *place_scratch_folder(void);
/* The image store: WARMCELL_IMAGES, else "images" in WARMCELL_HOME, else in /var/lib/warmcell for root, and
 * in the user's data folder for others. A user with no home has it in the runtime folder. */
NEVER_NULL char *place_image_folder(void);

/* Fails unless `path` is a folder that only this user and root can change, or swap for another. */
int place_check_own(const char *path, struct error *err);
