/* What we ask of systemd, which owns all of cgroup v2 but the subtrees that it has delegated. These calls
 * block, and each makes a connection of its own. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

enum systemd_instance {
    SYSTEMD_SYSTEM,
    SYSTEMD_USER,
};

struct systemd_unit {
    char *folder; /* of its cgroup */
    char *slice;
    bool is_scope; /* else a service */
    bool is_delegated;
    bool is_our_service;   /* this process is its main one */
    bool leaves_processes; /* when it stops */
};

bool systemd_is_running(void);
/* Whether this process belongs to a login of its own user, who is not root. `in_user_unit` then tells one
 * that the user's instance runs from one in a session. */
bool systemd_is_in_login(bool *in_user_unit);

/* The unit that holds this process. Whatever the result, clear it. */
int systemd_find_own_unit(enum systemd_instance instance, struct systemd_unit *unit, struct error *err);
void systemd_unit_clear(struct systemd_unit *unit);

/* Starts a delegated scope, which lasts until it has no process, and returns its folder or NULL. systemd
 * moves `pid` into it; 0 is this process. `slice` may be NULL. */
char *systemd_start_scope(enum systemd_instance instance, const char *name, const char *slice, pid_t pid,
                          struct error *err);
