/* The text of a config file, made safe for libconfig 1.5, which misreads some input and reports success. */
#pragma once

#include "lib/base/error.h"

/* Text that libconfig reads as the file's author meant, with the same line numbers; or NULL, with
 * "PATH:LINE: why". */
char *source_read(const char *path, struct error *err);
