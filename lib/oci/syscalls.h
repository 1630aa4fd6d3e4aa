/* The system calls that a sandbox may make when it shares the host's kernel. All others get ENOSYS. */
#pragma once

#include <stdint.h>

#include "lib/base/strv.h"

/* Adds those that may have any arguments. An architecture may lack some. */
void syscalls_allowed(struct strv *names);

/* A call that is allowed when (argument & mask) == value in each test. */
struct syscall_rule {
    const char *name;
    unsigned count;
    struct {
        unsigned argument;
        uint64_t mask;
        uint64_t value;
    } tests[2];
};

/* Ends with a NULL name. */
extern const struct syscall_rule syscall_rules[];
