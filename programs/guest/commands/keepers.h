/* The server's side of keepers: those that are idle, and giving one a job. */
#pragma once

#include <uv.h>

#include "programs/guest/commands/launch_request.h"

enum {
    REFILL_DELAY_MS = 3 /* before work for the next command, so that the last one's result leaves first */
};

struct keepers {
    uv_loop_t *loop;
    int init;
    int idle[4];
    size_t idle_count;
    size_t lingering; /* those whose commands have ended, but may have left processes */
};

/* Returns the socket of the keeper that has taken the request. */
int keepers_dispatch(struct keepers *keepers, const struct launch_request *request, struct error *err);
/* Takes the socket back after a verdict, and sees to it that a keeper is idle for the next command. */
void keepers_return(struct keepers *keepers, int keeper, bool reusable);
/* Only the latter. */
void keepers_refill(struct keepers *keepers);
void keeper_signal(int keeper, int number, bool to_all);
