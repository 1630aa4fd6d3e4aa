/* Runs a plugin's code in a child process, so that its crash or its hang can be told to the user. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/base/error.h"

/* Zeroed memory that children share with this process. */
NEVER_NULL void *shared_new(size_t size);
void shared_free(void *memory, size_t size);

struct child {
    pid_t pid; /* 0 for none */
    int fd;    /* turns readable when it has exited */
};

/* The child dies with this process, and what it prints to stdout goes to stderr. Only while this process has
 * one thread. */
int child_start(struct child *child, void (*body)(void *argument), void *argument, struct error *err);
/* Waits for it, and says how it ended, such as "crashed (Segmentation fault)". NULL for status 0. */
char *child_finish(struct child *child);
/* Accepts one that is not running. */
void child_kill(struct child *child);
