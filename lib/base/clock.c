#include "lib/base/clock.h"

#include <stdio.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

int64_t clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_utc(void)
{
    return read_clock(CLOCK_REALTIME);
}

uint64_t clock_ms_until(int64_t when)
{
    int64_t now = clock_now();
    return when <= now ? 0 : (uint64_t)(when - now - 1) / MILLISECOND + 1;
}

struct time_text clock_format_utc(int64_t utc)
{
    struct time_text result = {""};
    time_t seconds = utc / SECOND;
    struct tm parts;
    if (!gmtime_r(&seconds, &parts))
        return result;
    size_t length = strftime(result.text, sizeof result.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(result.text + length, sizeof result.text - length, ".%03dZ", (int)(utc % SECOND / MILLISECOND));
    return result;
}
