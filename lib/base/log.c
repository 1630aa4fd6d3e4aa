#include "lib/base/log.h"

#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/files.h"
#include "lib/base/text.h"

static enum log_level threshold = LEVEL_WARNING;
static bool timestamps;
static log_formatter *_Atomic own_format;

void log_configure(enum log_level most_detailed, bool with_time)
{
    threshold = most_detailed;
    timestamps = with_time;
}

void log_set_formatter(log_formatter *formatter)
{
    own_format = formatter;
}

void log_at(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"error", "warning", "info", "debug"};
    if (level > threshold)
        return;

    va_list arguments;
    va_start(arguments, format);
    autofree char *message = xvformat(format, arguments);
    va_end(arguments);
    text_make_printable(message);

    autofree char *line = NULL;
    log_formatter *formatter = own_format;
    if (formatter)
        line = formatter(clock_format_utc(clock_utc()).text, names[level], message);
    else if (timestamps)
        line = xformat("%s %s: %s\n", clock_format_utc(clock_utc()).text, names[level], message);
    else
        line = xformat("warmcell: %s%s\n", level == LEVEL_WARNING ? "warning: " : "", message);
    write_all(STDERR_FILENO, line, strlen(line));
}
