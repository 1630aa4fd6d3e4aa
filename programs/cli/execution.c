#include "programs/cli/execution.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "lib/base/units.h"

struct warmcell_command execution_command(const struct command *self, const char *script, char **argv,
                                          int64_t timeout)
{
    bool has_argv = argv && argv[0];
    if (!script == !has_argv)
        command_misused(self, script ? "give -c SCRIPT or -- ARGV..., not both"
                                     : "give a command: -c SCRIPT, or -- ARGV...");
    return (struct warmcell_command){.size = sizeof(struct warmcell_command),
                                     .script = script,
                                     .argv = has_argv ? (const char *const *)argv : NULL,
                                     .timeout = timeout == UNSET ? 0 : timeout};
}

void execution_resolve_env(const struct command *self, struct strv *env)
{
    for (size_t i = 0; i < env->count; i++) {
        char *key = env->items[i];
        if (key[0] == '=' || !key[0])
            command_misused(self, "--env needs a name, as in K=V");
        if (strchr(key, '='))
            continue;
        const char *value = getenv(key);
        if (!value)
            command_misused(self, "--env %s: there is no such variable here to copy", key);
        env->items[i] = xformat("%s=%s", key, value);
        free(key);
    }
}

struct feeder {
    warmcell_process *process;
    int stop; /* an eventfd */
    int read_error;
};

static void *feed_stdin(void *argument)
{
    static char buffer[256 << 10];
    struct feeder *feeder = argument;
    struct pollfd watched[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                               {.fd = feeder->stop, .events = POLLIN}};
    for (;;) {
        if (poll(watched, ARRAY_SIZE(watched), -1) < 0)
            continue;
        if (watched[1].revents)
            return NULL;
        ssize_t length = read(STDIN_FILENO, buffer, sizeof buffer);
        if (length < 0 && (errno == EAGAIN || errno == EINTR))
            continue;
        /* A terminal refuses a job in the background, and nohup leaves a stdin that cannot be read. Any other
         * failure must not pass for the end of the input. */
        if (length < 0 && errno != EBADF && !(errno == EIO && isatty(STDIN_FILENO))) {
            feeder->read_error = errno;
            warmcell_process_cancel(feeder->process);
            return NULL;
        }
        if (length <= 0 || warmcell_process_write(feeder->process, buffer, (size_t)length, NULL))
            break;
    }
    warmcell_process_close_stdin(feeder->process);
    return NULL;
}

static int fail(struct warmcell_error *error, const char *what, int code)
{
    *error = (struct warmcell_error){.code = WARMCELL_ERROR_OTHER};
    snprintf(error->message, sizeof error->message, "cannot %s: %s", what, strerror(code));
    return -1;
}

static int relay_output(warmcell_process *process, int64_t timeout, struct warmcell_error *error)
{
    const struct warmcell_event *event = NULL;
    while (warmcell_process_next(process, &event, error) == 0) {
        if (event->type == WARMCELL_EVENT_EXIT) {
            if (event->commit_error)
                log_error("the script's changes to its environment were refused: %s", event->commit_error);
            if (event->out_of_memory)
                log_error("the command was " OUT_OF_MEMORY_FORMAT,
                          format_size((int64_t)event->memory_limit).text);
            if (event->timed_out)
                log_error("the command timed out after %s", format_duration(timeout).text);
            return event->exit_code >= 0 && event->exit_code <= 255
                       ? event->exit_code
                       : fail(error, "read the exit status", EPROTO);
        }
        if (write_all(event->type == WARMCELL_EVENT_STDERR ? STDERR_FILENO : STDOUT_FILENO, event->data,
                      event->length) < 0)
            return errno == EPIPE ? 128 + SIGPIPE : fail(error, "write the command's output", errno);
    }
    return -1;
}

static int relay_with_stdin(warmcell_process *process, int64_t timeout, struct warmcell_error *error)
{
    autoclose int stop = eventfd(0, EFD_CLOEXEC);
    struct feeder feeder = {.process = process, .stop = stop};
    pthread_t thread;
    struct error err;
    if (stop < 0 || thread_start(&thread, feed_stdin, &feeder, &err) < 0)
        return fail(error, "pass on stdin", errno);

    int status = relay_output(process, timeout, error);
    warmcell_process_cancel(process); /* it has ended; this wakes a write that waits */
    eventfd_write(stop, 1);
    pthread_join(thread, NULL);
    return status < 0 && feeder.read_error ? fail(error, "read stdin", feeder.read_error) : status;
}

static bool stdin_is_null(void)
{
    struct stat info;
    return fstat(STDIN_FILENO, &info) == 0 && S_ISCHR(info.st_mode) && info.st_rdev == makedev(1, 3);
}

/* With `2>&1` or on a terminal, one pipe keeps the order of the two streams, as it would for a local command.
 */
static bool outputs_are_one(void)
{
    struct stat output;
    struct stat errors;
    return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
           output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

int execution_relay(warmcell_process *process, const struct warmcell_command *command,
                    struct warmcell_error *error)
{
    signal(SIGPIPE, SIG_IGN);
    int status = command->flags & WARMCELL_WITH_STDIN ? relay_with_stdin(process, command->timeout, error)
                                                      : relay_output(process, command->timeout, error);
    warmcell_process_close(process);
    return status;
}

int execution_run(warmcell_sandbox *sandbox, struct warmcell_command command, struct warmcell_error *error)
{
    command.flags |=
        (stdin_is_null() ? 0 : WARMCELL_WITH_STDIN) | (outputs_are_one() ? WARMCELL_MERGE_STDERR : 0);
    warmcell_process *process = NULL;
    return warmcell_exec(sandbox, &command, &process, error) ? -1 : execution_relay(process, &command, error);
}
