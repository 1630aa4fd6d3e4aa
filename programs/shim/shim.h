/* The shim: it holds a sandbox's key, serves gRPC over mutual TLS, and passes each call on to the guest. */
#pragma once

#include "lib/cgroup/memory_alarm.h"
#include "programs/shim/confine.h"
#include "programs/shim/secret.h"

/* A descriptor is -1 when there is none. */
struct shim_setup {
    enum shim_place place;
    const char *id;
    int channel;
    int bootstrap;
    struct secret *secret; /* for a bootstrap listener on TCP, else NULL; it is wiped */
    int listeners[2];      /* for the client */
    bool lifeline;

    int signaller;
    bool sleeps;
    bool sleeps_unclaimed;
    struct memory_alarm alarm;
    uint64_t memory_threshold;
    uint64_t memory_setting;
};

/* Returns only when it cannot start. It ends the process when the sandbox has to end, and is never restarted,
 * since that would make the fuse whole again. */
int shim_run(const struct shim_setup *setup, struct error *err);
