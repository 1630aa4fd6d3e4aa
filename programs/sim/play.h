/* Drives the manager's engine through a scenario, on a virtual clock. */
#pragma once

#include "programs/sim/scenario.h"
#include "programs/sim/series.h"

/* Of the scored span. Sums of time are in microseconds. */
struct score {
    uint64_t claims;
    uint64_t hits;
    uint64_t discarded;
    __int128 idle;
    __int128 cost;
    __int128 waited;

    /* Of the whole run. */
    uint64_t created;
    uint32_t most_waiting;
    uint64_t estimator_errors;
    char last_error[sizeof((struct pool){0}.last_error)];
};

struct player {
    /* 0, 1 when there is no decision and `err` says why, or a negative errno to end the run. */
    int (*decide)(struct player *self, const struct warmcell_observation *observation,
                  struct warmcell_decision *decision, struct error *err);
    /* These may be NULL. */
    void (*claimed)(struct player *self, size_t claims);
    struct times *waits;      /* gets the wait of each scored claim that missed, in order of arrival */
    struct series *series[2]; /* are filled in */
};

int play(const struct scenario *scenario, struct player *player, struct score *score, struct error *err);
