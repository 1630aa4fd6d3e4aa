/* A stream of output in bounded memory: its head, and its tail. */
#pragma once

#include "sdk/c/warmcell.h"

struct capture {
    size_t limit; /* all else starts as zero */
    char *data;
    size_t length;
    size_t capacity;
    uint64_t total;
};

void capture_add(struct capture *capture, const char *data, size_t size);
/* It borrows from the capture. */
struct warmcell_output capture_finish(struct capture *capture);
