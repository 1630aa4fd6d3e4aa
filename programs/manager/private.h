/* A manager in a child process, for one client that has no other. When that client dies, even by SIGKILL, it
 * destroys its sandboxes and removes its folder. If it is killed as well, the sandboxes die with it, and the
 * next private manager of the same user sweeps up. */
#pragma once

#include <sys/types.h>

#include "core/config/config.h"

struct private_manager {
    bool keeps_warm; /* set by the caller; else it starts only the sandboxes that are claimed */
    pid_t pid;       /* 0 when there is none */
    int lifeline;
    char *address;
};

/* Serves one pool of `config`, and takes the config. It forks, so call it before the
 * process has used gRPC or started a thread. */
int private_manager_start(struct private_manager *manager, struct config *config, const char *pool,
                          struct error *err);
/* Returns when nothing is left. Accepts one that is all zero. */
void private_manager_stop(struct private_manager *manager);
