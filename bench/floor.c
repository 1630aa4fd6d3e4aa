/* Runs inside a sandbox. For each byte on stdin it starts its arguments as a command, reads all its output
 * and waits for its end, as warmcell would, and prints how many microseconds that took. */
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"

static bool run_once(char **argv)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    autoclose int output = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t child = 0;
    int failed = posix_spawn(&child, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    static char buffer[1 << 16];
    while (read(output, buffer, sizeof buffer) > 0)
        continue;
    int status = 0;
    return !failed && waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv)
{
    char request = 0;
    while (argc > 1 && read(STDIN_FILENO, &request, 1) == 1) {
        int64_t start = clock_now();
        if (!run_once(argv + 1) || dprintf(STDOUT_FILENO, "%" PRId64 "\n", clock_now() - start) < 0)
            return 1;
    }
    return 0;
}
