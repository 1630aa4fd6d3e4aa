/* Patterns for paths in a tree. One with no slash matches a name at any depth, and any other the whole path
 * from the tree's top. They know *, ?, [a-z], {a,b}, and ** for any number of folders. A dot is no special
 * case. The Python package has the same, and sdk/vectors/globs.json holds both to it. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"

/* Adds the patterns that its braces stand for. */
int glob_add(struct strv *patterns, const char *glob, struct error *err);
/* Whether any of them matches. `path` is relative and tidy. */
bool glob_matches(const struct strv *patterns, const char *path);
