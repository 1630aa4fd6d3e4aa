/* Plays a situation to an estimator, and looks at each of its decisions. */
#pragma once

#include "programs/plugin-check/trial.h"

struct situation {
    const char *description;
    const char *trace; /* a formula */
    const char *lead_time;
    uint32_t min, max, max_starting;
    int64_t time_zero; /* is added to every time that the estimator sees */
};

struct playback {
    unsigned calls;  /* to make; 0 for as many as fit in a few seconds, and then it is set to that */
    uint64_t digest; /* is set to stand for all the decisions */
};

/* Lists the rules that decisions_play() judges. */
void decisions_announce(struct trial *trial);
/* With `neighbour`, a second instance is shown another pool between the calls. False after a breach. */
bool decisions_play(struct trial *trial, const struct situation *situation, bool neighbour,
                    struct playback *playback);
