/* What `simulate` and `compare` share. */
#pragma once

#include "programs/cli/command.h"
#include "programs/sim/results.h"

struct study_options {
    struct study_request request;
    const char *series; /* these two are paths, or NULL */
    const char *report;
    const char *trace, *lead_time, *estimator, *hit_goal, *seed; /* each joins its list, unless NULL */
    bool json;
};

/* Reads `own` and the flags that both subcommands have, plays the study, and prints it. Returns the status to
 * exit with. */
int study_main(const struct command *self, char **argv, const struct flag *own,
               struct study_options *options);
