/* The descriptors of a command's stdin, stdout and stderr: pipes, or a terminal. The command user owns them,
 * so that a command can open /dev/stdout. */
#pragma once

#include "lib/base/error.h"
#include "lib/rpc/methods.h"
#include "programs/guest/commands/pipes.h"

struct stdio {
    int theirs[3];
    int input;                 /* our end; -1 for a stdin that is at its end */
    struct outlet *outlets[2]; /* the second is NULL for a stderr that is merged */
    int terminal;              /* borrowed from the first outlet, or -1 */
};

#define STDIO_INIT \
    { \
        .theirs = {-1, -1, -1}, .input = -1, .terminal = -1 \
    }

/* Pipes for output that were made ahead, which takes a dozen system calls off a command's path. It starts as
 * zero. */
struct pipe_stock {
    uv_timer_t refill;
    struct {
        struct outlet *outlet;
        int theirs;
    } pipes[2];
    size_t count;
};

/* Fills it in a moment. */
void pipe_stock_refill(struct pipe_stock *stock, uv_loop_t *loop);

struct guest;
int stdio_open(struct stdio *stdio, const PROTO(Command) * command, struct guest *guest, struct error *err);
/* Whatever has not been taken from it. */
void stdio_close(struct stdio *stdio);
/* `terminal` is one of our ends. Returns -1 with errno. */
int stdio_resize(int terminal, const PROTO(Terminal) * size);
