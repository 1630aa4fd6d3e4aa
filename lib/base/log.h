/* One line per message on stderr, from any thread. Control characters never reach the log. */
#pragma once

#include <stdbool.h>

#include "lib/base/memory.h"

enum log_level {
    LEVEL_ERROR,
    LEVEL_WARNING,
    LEVEL_INFO,
    LEVEL_DEBUG,
};

/* Call before any thread starts. The default is warnings and errors, with no time. */
void log_configure(enum log_level most_detailed, bool with_time);
/* Makes the line, with its line feed, in place of the usual text. The caller frees it. */
typedef char *log_formatter(const char *time, const char *level, const char *message);
/* At any time. NULL brings the text back. */
void log_set_formatter(log_formatter *formatter);

PRINTF(2, 3) void log_at(enum log_level level, const char *format, ...);

#define log_error(...) log_at(LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_at(LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LEVEL_DEBUG, __VA_ARGS__)
