/* Between the project's errors and the ABI's messages. */
#pragma once

#include <stdio.h>
#include <warmcell/plugin.h>

#include "lib/base/error.h"

static inline int32_t report_failure(struct warmcell_message *failure, const struct error *err)
{
    snprintf(failure->text, sizeof failure->text, "%s", err->text);
    return error_result(err);
}
