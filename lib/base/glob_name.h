/* The part of a glob that is for one name: *, ?, [sets] and backslashes, on bytes. It is not fnmatch(3),
 * whose results depend on the locale and the environment of the program around us. */
#pragma once

#include <stdbool.h>

#include "lib/base/error.h"

/* Compares the first name of each: a slash ends both. */
bool glob_name_matches(const char *pattern, const char *name);
/* Refuses a misspelt [:class:], with which an exclusion would leave out nothing. */
int glob_check_classes(const char *glob, struct error *err);
