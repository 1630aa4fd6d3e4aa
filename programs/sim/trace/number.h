/* Decimal numbers, read exactly, in the notations that spreadsheets write. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/* Far from any real time, and low enough that sums of a few cannot overflow. */
#define LARGEST_TIME INT64_C(1000000000000000000)

enum decimal_mark {
    MARK_NONE,
    MARK_POINT,
    MARK_COMMA,
    MARK_UNCLEAR_POINT, /* as in 1.234 */
    MARK_UNCLEAR_COMMA,
};

struct number {
    __int128 digits; /* times ten to the `exponent` */
    int exponent;
    enum decimal_mark mark;
};

bool number_parse(const char *text, struct number *number);
/* The nearest whole microsecond. `unit` is in nanoseconds, and a power of ten. False beyond LARGEST_TIME. */
bool number_to_time(struct number number, int64_t unit, int64_t *time);
