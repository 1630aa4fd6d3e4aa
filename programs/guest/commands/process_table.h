/* The sandbox's processes, as /proc shows them. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "lib/base/memory.h"

struct process_entry {
    pid_t pid;
    pid_t parent;
    pid_t group;
    pid_t session;
    uint64_t resident_pages;
    char name[16];
};

/* The next process in `proc`, which is /proc or NULL. False after the last. */
bool process_table_next(DIR *proc, pid_t *pid);
/* False when it has gone. */
bool process_table_read(DIR *proc, pid_t pid, struct process_entry *entry);
