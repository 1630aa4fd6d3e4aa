#include "programs/cli/study.h"

static int compare_main(const struct command *self, char **argv)
{
    struct study_options options = {.request.sweeps = true};
    struct study_request *request = &options.request;
    const struct flag flags[] = {
        {"--trace", "F", "a file of claims, - for stdin, or poisson:rate=R,duration=D",
         .list = &request->traces},
        {"--lead-time", "D,...", "how long a start takes: 10s, 60s..120s, or recorded",
         .list = &request->lead_times},
        {"--estimators", "E,...", "plugins or paths; by default fixed,heuristic,pid,mpc",
         .list = &request->estimators},
        {"--set", "[E.]K=V,...", "values to try, for each estimator that has the option",
         .list = &request->settings},
        {"--hit-goal", "G,...", "the share of claims that should not wait; by default 0.99",
         .list = &request->hit_goals},
        {"--seed", "N,...", "for all that is random, or a range like 1..5; by default 1",
         .list = &request->seeds},
        {"--report", "F", "write a self-contained HTML report", .text = &options.report},
        {"--jobs", "N", "runs at once; by default one for each core", .text = &request->jobs},
        {0},
    };
    return study_main(self, argv, flags, &options);
}

const struct command command_compare = {
    .name = "compare",
    .summary = "Play traces against several estimators, and compare their costs",
    .usage = "--trace F... --lead-time D,... [--estimators E,...] [--report F] [OPTIONS]",
    .details = "It plays every combination. `fixed` with no size gets the smallest that meets the goal, in\n"
               "hindsight. A vs_fixed under 1 is cheaper than any fixed pool with as many hits.",
    .example = "warmcell compare --trace claims.csv --lead-time 1s,10s --warmup 5m --report report.html",
    .main = compare_main,
};
