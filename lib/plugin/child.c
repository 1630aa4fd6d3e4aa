#include "lib/plugin/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/files.h"

enum {
    HELPER_TIMEOUT_MS = 20000
};

int child_start(const struct warmcell_host *host, struct warmcell_spawn request, struct error *err)
{
    struct warmcell_message failure = {""};
    request.size = sizeof request;
    int pidfd = host->spawn(host, &request, NULL, &failure);
    return pidfd < 0 ? error_set(err, -pidfd, "%s", failure.text) : pidfd;
}

bool wait_readable(int fd, int milliseconds)
{
    int ready = 0;
    do
        ready = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds);
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

void child_signal(int pidfd, int number)
{
    if (pidfd >= 0)
        pidfd_send_signal(pidfd, number, NULL, 0);
}

void child_reap(int pidfd)
{
    if (pidfd >= 0)
        waitid(P_PIDFD, (id_t)pidfd, &(siginfo_t){0}, WEXITED | WNOHANG);
}

static char *read_back(int fd)
{
    return lseek(fd, 0, SEEK_SET) == 0 ? read_to_end(fd, 1 << 16, NULL) : NULL;
}

static char *run(const struct warmcell_host *host, const char *const *argv, const char *const *env,
                 bool merged, struct error *err)
{
    autoclose int output = memfd_create("output", MFD_CLOEXEC);
    autoclose int errors = merged ? fcntl(output, F_DUPFD_CLOEXEC, 0) : memfd_create("errors", MFD_CLOEXEC);
    const struct warmcell_spawn request = {
        .argv = argv, .env = env, .descriptor_count = 3, .descriptors = (int32_t[]){-1, output, errors}};
    autoclose int child =
        output < 0 || errors < 0 ? error_errno(err, "cannot make a memfd") : child_start(host, request, err);
    if (child < 0)
        return NULL;
    if (!wait_readable(child, HELPER_TIMEOUT_MS))
        child_signal(child, SIGKILL);
    wait_readable(child, -1);
    siginfo_t end = {.si_status = -1};
    waitid(P_PIDFD, (id_t)child, &end, WEXITED);

    bool succeeded = end.si_code == CLD_EXITED && end.si_status == 0;
    autofree char *text = read_back(succeeded ? output : errors);
    if (text && succeeded)
        return TAKE(text);
    error_fill(err, EIO, "%s failed: %.300s", argv[0], text && *text ? text : "it printed no reason");
    return NULL;
}

char *child_output(const struct warmcell_host *host, const char *const *argv, struct error *err)
{
    return run(host, argv, NULL, true, err);
}

char *child_answer(const struct warmcell_host *host, const char *const *argv, const char *const *env,
                   struct error *err)
{
    return run(host, argv, env, false, err);
}

char *process_name(pid_t pid)
{
    enum {
        FIELDS_TO_START_TIME = 20
    };
    autofree char *path = xformat("/proc/%d/stat", pid);
    autofree char *status = read_file(path, 4096, NULL);
    autofree char *boot = read_file("/proc/sys/kernel/random/boot_id", 64, NULL);
    const char *field = status ? strrchr(status, ')') : NULL;
    for (int i = 0; field && i < FIELDS_TO_START_TIME; i++)
        field = strchr(field + 1, ' ');
    return field && boot ? xformat("%d %llu %.36s", pid, strtoull(field, NULL, 10), boot) : NULL;
}

/* Opened first and compared after, so that the descriptor is of the process that was compared. */
int process_open(const char *name)
{
    pid_t pid = (pid_t)strtol(name, NULL, 10);
    autoclose int pidfd = pid > 1 ? pidfd_open(pid, 0) : -1;
    autofree char *actual = pidfd < 0 ? NULL : process_name(pid);
    return actual && strcmp(actual, name) == 0 ? take_fd(&pidfd) : -1;
}

pid_t process_id(int pidfd)
{
    autofree char *path = xformat("/proc/self/fdinfo/%d", pidfd);
    autofree char *info = read_file(path, 4096, NULL);
    const char *line = info ? strstr(info, "\nPid:") : NULL;
    return line ? (pid_t)strtol(line + strlen("\nPid:"), NULL, 10) : -1;
}
