/* The past that a new estimator is told of, from the recording, so that it need not learn it again. */
#pragma once

#include <stddef.h>
#include <warmcell/estimator.h>

/* All zero has nothing to tell. Times are the engine's. */
struct history {
    const char *path;
    const char *pool;
    struct past_claim *claims;
    size_t count;
    size_t capacity;
    int64_t *claim_times; /* that the observation points to */
    int64_t *lead_times;
};

/* Both strings outlive the history. */
void history_begin(struct history *self, const char *recording, const char *pool);
/* `lead_time` is negative when it is not known. */
void history_add(struct history *self, int64_t time, int64_t lead_time);
/* Reads the recording, and puts the past before the observation's own claims and lead times. It blocks. */
void history_tell(struct history *self, struct warmcell_observation *observation);
void history_clear(struct history *self);
