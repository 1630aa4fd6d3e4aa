/* The server's ends of a command's stdin, stdout and stderr, and of its keeper's socket. Each frees itself
 * some time after it is closed.
 */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct watch;

/* Calls `readable` whenever `fd` is, which it borrows. */
struct watch *watch_open(uv_loop_t *loop, int fd, void (*readable)(void *context), void *context);
void watch_close(struct watch *watch);

struct outlet;

/* Takes `fd`. It drops what it reads until it has a listener. */
struct outlet *outlet_open(uv_loop_t *loop, int fd, bool is_terminal);
/* These accept NULL. */
void outlet_listen(struct outlet *outlet, void (*deliver)(void *context, void *data, size_t size),
                   void *context);
/* While paused, the pipe fills and then holds the command up. */
void outlet_pause(struct outlet *outlet, bool paused);
/* Delivers what is in the pipe now. What children in the background write later is read and dropped, so that
 * they neither block nor die of SIGPIPE. A terminal is hung up. */
void outlet_close(struct outlet *outlet);

struct inlet;

/* Takes `fd`. */
struct inlet *inlet_open(uv_loop_t *loop, int fd, void (*written)(void *context), void *context);
/* Borrows `data` until it calls `written`, perhaps at once. What the command will not read is dropped. */
void inlet_write(struct inlet *inlet, const void *data, size_t size);
/* Accepts NULL. */
void inlet_close(struct inlet *inlet);
