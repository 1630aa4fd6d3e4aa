/* A client's Command, checked and turned into what to run. */
#pragma once

#include "guest/guest.h"

struct invocation {
    char *directory;
    const char *program;
    struct strv argv;
    struct strv env;
    char *long_script; /* see struct order */
};

/* E2BIG past a limit. Clear the invocation after a failure too. */
int invocation_prepare(struct invocation *invocation, const struct guest *guest,
                       const PROTO(Command) * command, struct error *err);
void invocation_clear(struct invocation *invocation);

/* bash, else sh, else NULL. */
const char *invocation_find_shell(void);
