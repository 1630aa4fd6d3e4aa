/* A date and a time of day, as in ISO 8601 and its common variants. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct date {
    int64_t utc; /* one with no zone is taken as UTC */
    bool zoned;
};

/* NULL on success. Else the words that follow the text in a message, such as "has no time of day". */
const char *date_parse(const char *text, struct date *date);
