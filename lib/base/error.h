/* Errors that gather context on their way up. A failing function returns a negative errno. */
#pragma once

#include <errno.h>
#include <string.h>

#include "lib/base/memory.h"

struct error {
    int code; /* a positive errno */
    char text[1024];
};

PRINTF(3, 4) void error_fill(struct error *err, int code, const char *format, ...);
PRINTF(2, 3) void error_fill_errno(struct error *err, const char *format, ...);
PRINTF(2, 3) void error_prefix(struct error *err, const char *format, ...);

static inline int error_result(const struct error *err)
{
    return err->code > 0 ? -err->code : -EIO;
}

/* Each of these is negative, so that `return error_set(...)` fails the caller. They are macros because
 * static analysis does not look into variadic functions. */
#define error_set(err, code, ...) (error_fill(err, code, __VA_ARGS__), error_result(err))
/* Appends ": " and the description of errno. */
#define error_errno(err, ...) (error_fill_errno(err, __VA_ARGS__), error_result(err))
/* Puts "CONTEXT: " in front of the error that is already there. */
#define error_wrap(err, ...) (error_prefix(err, __VA_ARGS__), error_result(err))

/* With only the description of the code. */
static inline int error_plain(struct error *err, int code)
{
    return error_set(err, code, "%s", strerror(code));
}
