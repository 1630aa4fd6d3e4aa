/* Pauses between tries that double, and differ a little, so that many clients do not come back at once. */
#pragma once

#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/random.h"

/* After this many failures in a row, from 1. */
static inline int64_t backoff_pause(unsigned failures, int64_t longest)
{
    uint8_t chance = 0;
    random_bytes(&chance, sizeof chance);
    int64_t pause = MIN((25 * MILLISECOND) << MIN(failures, 16U), longest);
    return pause - pause * chance / 1024;
}

static inline void pause_for(int64_t time)
{
    nanosleep(TIMESPEC(time), NULL);
}
