/* What a shell's hook writes for the server. It lies at the start of a memfd, and the job's strings lie
 * behind its capacity. A command can write there too, so the server trusts none of it. */
#pragma once

#include <stdint.h>

enum {
    REPORT_CAPACITY = 2 << 20,
};

enum report_state {
    REPORT_UNTOUCHED,
    REPORT_TAKEN,
    REPORT_BAD_DIRECTORY,
    REPORT_EXITED,
    REPORT_TOO_LARGE,
};

struct report {
    uint32_t state;
    uint32_t value; /* an errno for a bad directory; after an exit, the size of the strings */
    char strings[]; /* the new directory, empty if it is the same, then the environment; each ends with NUL */
};
