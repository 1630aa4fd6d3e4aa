/* The server's side of keepers: those that are idle, and giving one a job. */
#pragma once

#include "base/error.h"
#include "base/strv.h"
#include "guest/commands/link.h"

struct keepers {
    int init;
    int idle[4];
    size_t idle_count;
};

/* What to run. It borrows all that it points to. */
struct order {
    const char *directory;
    const char *program; /* sought on the PATH of `env` unless it has a slash */
    const struct strv *argv;
    const struct strv *env;
    int stdio[3];
    const char *long_script; /* NULL, or what the command can read from descriptor 3 */
};

/* Returns the socket of the keeper that has taken the order. */
int keepers_dispatch(struct keepers *keepers, const struct order *order, struct error *err);
/* Takes the socket back after a verdict, and sees to it that a keeper is idle for the next command. */
void keepers_return(struct keepers *keepers, int keeper, bool reusable);
