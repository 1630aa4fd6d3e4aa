/* Starts the shim of a local sandbox; see lib/channel/beside.h. */
#pragma once

#include <stdbool.h>
#include <warmcell/host.h>

#include "lib/cgroup/memory_alarm.h"

/* It borrows all. A descriptor is -1 when there is none. */
struct shim_launch {
    const char *program;
    const char *id;
    const char *const *cgroups;
    int lifeline;
    int ready; /* it prints "ready" here */
    int log;
    int channel;
    int sandbox;
    int bootstrap;
    int data;
    int public;
    bool sleeps;
    bool sleeps_unclaimed;
    struct memory_alarm alarm;
    uint64_t memory_threshold;
    uint64_t memory_setting;
};

/* Returns a pidfd, which turns readable when the shim has ended and has killed the sandbox. */
int shim_launch(const struct warmcell_host *host, const struct shim_launch *launch, struct error *err);
