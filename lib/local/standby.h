/* Pauses ready sandboxes, for a runtime that uses CPU when it is idle. All of it is for the loop thread. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <warmcell/host.h>

struct sleeper {
    struct standby *standby; /* NULL when it is in none */
    TAILQ_ENTRY(sleeper) link;
    int pidfd;
    warmcell_handle settling;
    bool paused;
};

struct standby {
    const struct warmcell_host *host;
    TAILQ_HEAD(, sleeper) queue; /* the oldest first, as claims take them */
    bool is_alert;
    warmcell_handle timer;
};

void standby_init(struct standby *standby, const struct warmcell_host *host);
/* After all have been removed. */
void standby_clear(struct standby *standby);

/* It borrows the pidfd. */
void standby_add(struct standby *standby, struct sleeper *sleeper, int pidfd);
/* Wakes it for a claim. Both accept one that was never added. */
void standby_take(struct sleeper *sleeper);
/* Leaves it as it is, to be killed. */
void standby_remove(struct sleeper *sleeper);
