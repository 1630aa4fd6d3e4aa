/* The descriptors of a command's stdin, stdout and stderr: pipes, or a terminal. The command user owns them,
 * so that a command can open /dev/stdout. */
#pragma once

#include "base/error.h"
#include "rpc/methods.h"

struct stdio {
    int theirs[3];
    int ours[3]; /* -1 for a stdin that is at its end, and for a stderr that is merged */
};

#define STDIO_INIT \
    { \
        {-1, -1, -1}, \
        { \
            -1, -1, -1 \
        } \
    }

int stdio_open(struct stdio *stdio, const PROTO(Command) * command, int null, struct error *err);
void stdio_close(struct stdio *stdio);
/* `terminal` is one of our ends. Returns -1 with errno. */
int stdio_resize(int terminal, const PROTO(Terminal) * size);
