/* Ends the command that uses the most memory, when the shim asks. */
#pragma once

#include <uv.h>

struct guest;

struct memory_relief {
    uint64_t limit; /* the pool's `memory`, for the command's result */
    uv_timer_t timer;
    pid_t victim; /* its largest process */
    unsigned looks;
};

/* It answers the shim when that command has ended. `guest` is the struct guest. */
void memory_relieve(void *guest, uint64_t limit);
