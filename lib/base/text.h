/* Small jobs on strings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/memory.h"

/* What follows `prefix` in `text`, or NULL when `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_is_empty(const char *text); /* NULL too */
/* Whether `text` is KEY=VALUE with a key that is not empty. */
bool text_is_pair(const char *text);

/* Reads one character of UTF-8 from `left` bytes. Returns its length, or 0 when it is malformed. */
size_t text_character(const char *text, size_t left, uint32_t *point);
/* Whether `text` is valid UTF-8 with no control character. */
bool text_is_printable(const char *text);
/* Makes it so, with a space for each line break or tab and '?' for any other bad byte. */
void text_make_printable(char *text);

/* `names` (NULL-terminated) joined with ", ". */
NEVER_NULL char *text_join(const char *const *names);
/* The end of a message about a name that is not among `names`: "; did you mean ...?" or all of them. */
NEVER_NULL char *text_suggest(const char *name, const char *const *names);
