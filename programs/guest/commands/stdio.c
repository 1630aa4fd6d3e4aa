#include "programs/guest/commands/stdio.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <termios.h>
#include <unistd.h>

#include "programs/guest/guest.h"

static int open_pipe(int *read_end, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *read_end = ends[0];
    *write_end = ends[1];
    return fchown(ends[0], COMMAND_UID, COMMAND_UID);
}

static int make_output(uv_loop_t *loop, struct outlet **outlet, int *theirs)
{
    autoclose int read_end = -1;
    autoclose int write_end = -1;
    if (open_pipe(&read_end, &write_end) < 0)
        return -1;
    *outlet = outlet_open(loop, take_fd(&read_end), false);
    return *theirs = take_fd(&write_end);
}

static void fill(uv_timer_t *timer)
{
    struct pipe_stock *stock = (struct pipe_stock *)timer;
    while (stock->count < ARRAY_SIZE(stock->pipes) &&
           make_output(timer->loop, &stock->pipes[stock->count].outlet, &stock->pipes[stock->count].theirs) >=
               0)
        stock->count++;
}

void pipe_stock_refill(struct pipe_stock *stock, uv_loop_t *loop)
{
    if (!stock->refill.loop)
        uv_timer_init(loop, &stock->refill);
    uv_timer_start(&stock->refill, fill, REFILL_DELAY_MS, 0);
}

static int open_output(struct guest *guest, struct outlet **outlet, int *theirs)
{
    struct pipe_stock *stock = &guest->pipes;
    if (!stock->count)
        return make_output(&guest->loop, outlet, theirs);
    *outlet = stock->pipes[--stock->count].outlet;
    return *theirs = stock->pipes[stock->count].theirs;
}

static int copy_fd(int *copy, int fd)
{
    return *copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int stdio_resize(int terminal, const PROTO(Terminal) * size)
{
    return ioctl(
        terminal, TIOCSWINSZ,
        &(struct winsize){.ws_row = MIN(size->rows, UINT16_MAX), .ws_col = MIN(size->columns, UINT16_MAX)});
}

static int open_terminal(struct stdio *stdio, const PROTO(Command) * command, uv_loop_t *loop)
{
    char name[32];
    int master = stdio->terminal = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (master < 0)
        return -1;
    stdio->outlets[0] = outlet_open(loop, master, true);
    if (unlockpt(master) < 0 || ptsname_r(master, name, sizeof name) != 0)
        return -1;
    int slave = stdio->theirs[STDIN_FILENO] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    return slave < 0 || fchown(slave, COMMAND_UID, COMMAND_UID) < 0 ||
                   stdio_resize(master, command->terminal) < 0 ||
                   copy_fd(&stdio->theirs[STDOUT_FILENO], slave) < 0 ||
                   copy_fd(&stdio->theirs[STDERR_FILENO], slave) < 0 ||
                   (command->has_stdin && copy_fd(&stdio->input, master) < 0)
               ? -1
               : 0;
}

int stdio_open(struct stdio *stdio, const PROTO(Command) * command, struct guest *guest, struct error *err)
{
    int *theirs = stdio->theirs;
    if (command->terminal)
        return open_terminal(stdio, command, &guest->loop) < 0 ? error_errno(err, "cannot make a terminal")
                                                               : 0;
    if ((command->has_stdin ? open_pipe(&theirs[0], &stdio->input) : copy_fd(&theirs[0], guest->null)) < 0 ||
        open_output(guest, &stdio->outlets[0], &theirs[1]) < 0 ||
        (command->merge_stderr ? copy_fd(&theirs[2], theirs[1])
                               : open_output(guest, &stdio->outlets[1], &theirs[2])) < 0)
        return error_errno(err, "cannot make a pipe");
    return 0;
}

void stdio_close(struct stdio *stdio)
{
    for (size_t i = 0; i < ARRAY_SIZE(stdio->theirs); i++)
        close_at(&stdio->theirs[i]);
    close_at(&stdio->input);
    for (size_t i = 0; i < ARRAY_SIZE(stdio->outlets); i++)
        outlet_close(TAKE(stdio->outlets[i]));
}
