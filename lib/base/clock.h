/* All times and durations in warmcell are whole microseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND INT64_C(1000)
#define SECOND INT64_C(1000000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NEVER INT64_MAX

int64_t clock_now(void); /* monotonic */
int64_t clock_utc(void); /* since the Unix epoch */

/* The milliseconds from now to a monotonic time, rounded up, and 0 when it has passed. */
uint64_t clock_ms_until(int64_t when);

/* For a wait until a monotonic time. */
#define TIMESPEC(time) (&(struct timespec){(time) / SECOND, (time) % SECOND * 1000})

struct time_text {
    char text[40];
};

/* RFC 3339 with milliseconds. */
struct time_text clock_format_utc(int64_t utc);
