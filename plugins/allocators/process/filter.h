/* The seccomp filter of a sandbox that shares the host's kernel: a list of the system calls that it may make.
 */
#pragma once

#include "lib/base/error.h"

/* The BPF program, which the caller frees; or NULL. */
char *filter_compile(size_t *size, struct error *err);
