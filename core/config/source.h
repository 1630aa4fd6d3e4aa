/* The text of a config file, made safe for libconfig 1.5, which misreads some input and reports success. */
#pragma once

#include "base/error.h"

/* Reads a file and passes it through source_prepare(). NULL on failure. */
char *source_read(const char *path, struct error *err);

/* Text that libconfig reads as its author meant, with the same line numbers; or NULL, with "NAME:LINE: why".
 */
char *source_prepare(const char *name, const char *text, size_t size, struct error *err);
