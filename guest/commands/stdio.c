#include "guest/commands/stdio.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <termios.h>
#include <unistd.h>

#include "guest/settings.h"

static int open_pipe(int *read_end, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *read_end = ends[0];
    *write_end = ends[1];
    return fchown(ends[0], COMMAND_UID, COMMAND_UID);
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

static int open_terminal(struct stdio *stdio, const PROTO(Command) * command)
{
    char name[32];
    int master = stdio->ours[STDOUT_FILENO] = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (master < 0 || unlockpt(master) < 0 || ptsname_r(master, name, sizeof name) != 0)
        return -1;
    int slave = stdio->theirs[STDIN_FILENO] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    return slave < 0 || fchown(slave, COMMAND_UID, COMMAND_UID) < 0 ||
                   stdio_resize(master, command->terminal) < 0 ||
                   copy_fd(&stdio->theirs[STDOUT_FILENO], slave) < 0 ||
                   copy_fd(&stdio->theirs[STDERR_FILENO], slave) < 0 ||
                   (command->has_stdin && copy_fd(&stdio->ours[STDIN_FILENO], master) < 0)
               ? -1
               : 0;
}

int stdio_open(struct stdio *stdio, const PROTO(Command) * command, int null, struct error *err)
{
    int *theirs = stdio->theirs;
    int *ours = stdio->ours;
    if (command->terminal)
        return open_terminal(stdio, command) < 0 ? error_errno(err, "cannot make a terminal") : 0;
    if ((command->has_stdin ? open_pipe(&theirs[0], &ours[0]) : copy_fd(&theirs[0], null)) < 0 ||
        open_pipe(&ours[1], &theirs[1]) < 0 ||
        (command->merge_stderr ? copy_fd(&theirs[2], theirs[1]) : open_pipe(&ours[2], &theirs[2])) < 0)
        return error_errno(err, "cannot make a pipe");
    return 0;
}

void stdio_close(struct stdio *stdio)
{
    for (int i = 0; i < 3; i++) {
        close_at(&stdio->theirs[i]);
        close_at(&stdio->ours[i]);
    }
}
