#include "programs/cli/study.h"

static int simulate_main(const struct command *self, char **argv)
{
    struct study_options options = {0};
    struct study_request *request = &options.request;
    const struct flag flags[] = {
        {"--trace", "F", "a file of claims, - for stdin, or poisson:rate=R,duration=D",
         .text = &options.trace},
        {"--lead-time", "D", "how long a start takes: 10s, 60s..120s, or recorded",
         .text = &options.lead_time},
        {"--estimator", "NAME", "a plugin or its path; by default the config's, else heuristic",
         .text = &options.estimator},
        {"--set", "K=V", "an option of the estimator", .list = &request->settings},
        {"--hit-goal", "G", "the share of claims that should not wait; by default 0.99",
         .text = &options.hit_goal},
        {"--seed", "N", "for all that is random; by default 1", .text = &options.seed},
        {0},
    };
    return study_main(self, argv, flags, &options);
}

const struct command command_simulate = {
    .name = "simulate",
    .summary = "Play a trace of claims against an estimator, offline",
    .usage = "--trace F --lead-time D [--estimator NAME] [--set K=V]... [OPTIONS]",
    .details =
        "It runs the manager's own engine and the same plugin on a virtual clock. A trace is CSV, TSV,\n"
        "JSON Lines or one time to a line, with gzip or without.",
    .example = "warmcell simulate --trace poisson:rate=5,duration=1h --lead-time 10s --estimator mpc",
    .main = simulate_main,
};
