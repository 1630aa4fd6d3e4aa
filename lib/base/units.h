/* Durations and sizes as people write them. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* "250ms", "1.5s", "10m", "1h30m", "2d". A bare number is seconds. */
int parse_duration(const char *text, int64_t *microseconds, struct error *err);
/* "512M", "1.5G", "64KiB", "2GB": every unit is a power of 1024. A bare number is bytes. */
int parse_size(const char *text, int64_t *bytes, struct error *err);

struct unit_text {
    char text[32];
};

struct unit_text format_duration(int64_t microseconds);
struct unit_text format_size(int64_t bytes);
