#include "lib/base/error.h"

#include <stdio.h>
#include <string.h>

void error_fill(struct error *err, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    autofree char *text = xvformat(format, arguments); /* an argument may be err->text */
    va_end(arguments);

    err->code = code;
    snprintf(err->text, sizeof err->text, "%s", text);
}

void error_fill_errno(struct error *err, const char *format, ...)
{
    int code = errno;
    va_list arguments;
    va_start(arguments, format);
    autofree char *context = xvformat(format, arguments);
    va_end(arguments);

    error_fill(err, code, "%s: %s", context, strerror(code));
}

void error_prefix(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    autofree char *context = xvformat(format, arguments);
    va_end(arguments);

    error_fill(err, err->code, "%s: %s", context, err->text);
}
