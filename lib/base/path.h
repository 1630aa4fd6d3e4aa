/* Paths as text. Every result is the caller's to free. */
#pragma once

#include <stdbool.h>

#include "lib/base/memory.h"

NEVER_NULL char *path_join(const char *folder, const char *name);
/* The same, unless `path` is absolute. */
NEVER_NULL char *path_from(const char *folder, const char *path);
NEVER_NULL char *path_parent(const char *path);
NEVER_NULL char *path_last_name(const char *path);

/* Without repeated slashes, "." names or a final slash. NULL when `path` is relative or has "..". */
char *path_tidy(const char *path);
/* Whether `path` is `folder` or lies below it. Both are tidy. */
bool path_is_within(const char *path, const char *folder);
/* Whether its first name is "~". */
bool path_starts_at_home(const char *path);

/* `path`, made absolute from the current directory. */
NEVER_NULL char *path_absolute(const char *path);
/* The absolute path of a program on PATH, or of `name` itself when it has a slash. NULL when there is none.
 */
char *path_find_program(const char *name);
