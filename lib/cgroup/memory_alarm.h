/* Descriptors by which a process with no files hears that a sandbox nears its memory limit. */
#pragma once

#include "lib/base/units.h"
#include "lib/cgroup/cgroup.h"

/* memory.high is this far above the threshold. The kernel holds a cgroup close to it by reclaiming, and the
 * usage must still be above the threshold then. */
#define MEMORY_HIGH_MARGIN (16 * MIB)

struct memory_alarm {
    /* When the usage has passed the threshold. On v1 it is an eventfd, which turns readable. On v2 it is
     * memory.events, which has priority data until it is read again. */
    int event;
    int usage; /* one number, with the page cache in it */
    int stat;  /* memory.stat */
    /* On v2 only: memory.high, to write to. Passing it is what raises the event, but the kernel also slows
     * down all in a cgroup that stays above it, the guest too, and never kills. So the watcher lifts it after
     * an event, and sets it again once the usage is below the threshold. */
    int high;
};

#define MEMORY_ALARM_INIT \
    { \
        -1, -1, -1, -1 \
    }

/* For a sandbox's cgroup that has the memory controller, and a hard limit above the threshold. */
int memory_alarm_open(struct memory_alarm *alarm, const struct cgroups *cgroups, const char *id,
                      uint64_t threshold, struct error *err);
void memory_alarm_close(struct memory_alarm *alarm);
