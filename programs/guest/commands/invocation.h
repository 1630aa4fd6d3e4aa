/* A client's Command, checked and turned into what to run. */
#pragma once

#include "programs/guest/commands/environment.h"

struct invocation {
    char *directory;
    const char *fallback; /* for a directory that was committed, and may be gone; else NULL */
    char *script;         /* or else */
    struct strv argv;
    struct strv env;
};

/* Once the command is found well-formed, it has arrived, in the sense of lazy commit. E2BIG past a limit.
 * Clear the invocation after a failure too. */
int invocation_prepare(struct invocation *invocation, struct environment *environment,
                       const PROTO(Command) * command, bool alone, struct error *err);
void invocation_clear(struct invocation *invocation);
