/* Child processes, by pidfd. These block, so they are for open() and for background work. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <warmcell/host.h>

#include "lib/base/error.h"

/* Returns a pidfd. It fills in the request's size. */
int child_start(const struct warmcell_host *host, struct warmcell_spawn request, struct error *err);
/* Runs a program to its end, and returns what it printed. Any exit status but 0 is an error. */
char *child_output(const struct warmcell_host *host, const char *const *argv, struct error *err);
/* The same with an environment, and with its stdout alone. */
char *child_answer(const struct warmcell_host *host, const char *const *argv, const char *const *env,
                   struct error *err);

/* Whether `fd` turned readable in time; for a pidfd, whether the process has ended. */
bool wait_readable(int fd, int milliseconds);
/* These accept -1, and a process that is no child of ours. */
void child_signal(int pidfd, int number);
void child_reap(int pidfd);

/* A name for a process that no later one can have, unlike its pid; or NULL. */
char *process_name(pid_t pid);
/* A pidfd for the process of that name, or -1 when it is gone. */
int process_open(const char *name);
/* The pid behind a pidfd, or -1. */
pid_t process_id(int pidfd);
