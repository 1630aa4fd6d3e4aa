#include "programs/guest/shell/shell.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "programs/guest/commands/link.h"
#include "programs/guest/shell/plain.h"
#include "programs/guest/shell/report.h"

static const unsigned char hook_library[] = {
#include "programs/guest/hook.inc"
};

static const char *find_shell(void)
{
    static const char *const shells[] = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh",
                                         "/usr/bin/sh"};
    for (size_t i = 0; i < ARRAY_SIZE(shells); i++)
        if (access(shells[i], X_OK) == 0)
            return shells[i];
    return NULL;
}

/* In memory, since the image is read-only, and sealed, since any shell can open it. */
static int open_hook(void)
{
    autoclose int fd = memfd_create("hook", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return fd < 0 || write_all(fd, hook_library, sizeof hook_library) < 0 ||
                   fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0
               ? -1
               : take_fd(&fd);
}

/* `request` gives the directory, the flags and stdio. Without the hook, the shell just exits. */
static int start_waiting(const struct shell *shell, struct launch_request request,
                         struct waiting_shell *waiting, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make a socket pair");
    autoclose int ours = pair[0];
    autoclose int theirs = pair[1];
    autoclose int memory = job_memory(NULL, 0);
    if (memory < 0 || ftruncate(memory, REPORT_CAPACITY) < 0 || link_send(ours, "", 1, &memory, 1) < 0)
        return error_errno(err, "cannot make the memory for a script");
    autostrv struct strv argv = {0};
    autostrv struct strv env = {0};
    STRV_ADD(&argv, "bash", "-c", shell->is_proven ? "" : ":");
    if (shell->hook >= 0)
        strv_add(&env, "LD_PRELOAD=/proc/self/fd/4");

    request.program = shell->path ? shell->path : "";
    request.argv = &argv;
    request.env = &env;
    request.descriptors[3] = theirs;
    request.descriptors[4] = shell->hook;
    request.descriptor_count = shell->hook >= 0 ? 5 : 4;
    int keeper = keepers_dispatch(shell->keepers, &request, err);
    if (keeper >= 0)
        *waiting = (struct waiting_shell){keeper, take_fd(&ours), take_fd(&memory)};
    return keeper < 0 ? keeper : 0;
}

static int start_spare(struct shell *shell, const char *directory, struct error *err)
{
    const struct launch_request request = {.directory = directory,
                                           .descriptors = {shell->null, shell->null, shell->null}};
    int result = start_waiting(shell, request, &shell->spare, err);
    keepers_refill(shell->keepers);
    return result;
}

int shell_open(struct shell *shell, uv_loop_t *loop, struct keepers *keepers, int null, const char *workdir,
               struct error *err)
{
    *shell = (struct shell){
        .path = find_shell(), .keepers = keepers, .null = null, .hook = -1, .spare = {-1, -1, -1}};
    uv_timer_init(loop, &shell->refill);
    shell->refill.data = shell;
    if (shell->path && strstr(shell->path, "bash")) {
        autofree char *folder = path_parent(shell->path);
        autofree char *real = realpath(folder, NULL);
        shell->name = path_join(real ? real : folder, "bash");
        shell->hook = open_hook();
    }
    return start_spare(shell, workdir, err);
}

bool shell_await_first(struct shell *shell, struct verdict *verdict)
{
    char hello = 0;
    shell->is_proven = recv(shell->spare.socket, &hello, 1, 0) == 1;
    if (shell->is_proven)
        return true;
    close_at(&shell->hook);
    close_at(&shell->spare.socket);
    close_at(&shell->spare.memory);
    if (recv(shell->spare.keeper, verdict, sizeof *verdict, 0) != sizeof *verdict)
        *verdict = (struct verdict){.kind = VERDICT_NOT_STARTED, .value = EIO};
    keepers_return(shell->keepers, take_fd(&shell->spare.keeper), verdict->reusable);
    return false;
}

static void refill(uv_timer_t *timer)
{
    struct shell *shell = timer->data;
    struct error ignored; /* the next script starts a shell of its own, and says what is wrong */
    if (shell->hook >= 0 && shell->spare.keeper < 0)
        start_spare(shell, "/", &ignored);
}

void shell_refill(struct shell *shell)
{
    if (!uv_is_active((uv_handle_t *)&shell->refill))
        uv_timer_start(&shell->refill, refill, REFILL_DELAY_MS, 0);
}

/* Takes all of the shell but its keeper. It fails with EPIPE when the shell has died. */
static int hand_over(struct script_run *run, const struct launch_request *request,
                     struct waiting_shell *waiting)
{
    autoclose int socket = take_fd(&waiting->socket);
    close_at(&run->memory);
    run->memory = take_fd(&waiting->memory);
    if (pwrite(run->memory, run->strings, run->job.size, REPORT_CAPACITY) != run->job.size)
        return -1;
    return link_send(socket, &run->job, sizeof run->job, request->descriptors, request->descriptor_count);
}

int script_restart(struct script_run *run, struct shell *shell, const struct launch_request *request,
                   struct error *err)
{
    struct waiting_shell waiting = {-1, -1, -1};
    struct launch_request first = *request;
    first.directory = "/";
    run->took_spare = false;
    if (start_waiting(shell, first, &waiting, err) < 0)
        return error_result(err);
    autoclose int keeper = waiting.keeper;
    /* If it has died already, its keeper says why. */
    if (hand_over(run, request, &waiting) < 0 && errno != EPIPE && errno != ECONNRESET)
        return error_errno(err, "cannot hold the script in memory");
    return take_fd(&keeper);
}

int script_start(struct script_run *run, struct shell *shell, const char *script,
                 const struct launch_request *request, struct error *err)
{
    if (!shell->path)
        return error_set(err, EINVAL, "the image has neither bash nor sh, so it can run only an argv");
    if (shell->hook < 0)
        return plain_start(run, shell, script, *request, err);

    autostrv struct strv argv = {0};
    STRV_ADD(&argv, shell->name, "-c", "--", script, "bash");
    struct launch_request whole = *request;
    whole.program = "";
    whole.argv = &argv;
    run->strings = launch_request_pack(&whole, &run->job);

    autoclose int keeper = request->flags & JOB_TERMINAL ? -1 : take_fd(&shell->spare.keeper);
    run->took_spare = keeper >= 0 && hand_over(run, request, &shell->spare) == 0;
    return run->took_spare ? take_fd(&keeper) : script_restart(run, shell, request, err);
}

static struct report read_head(const struct script_run *run)
{
    struct report head = {0};
    if (run->memory >= 0 && pread(run->memory, &head, sizeof head, 0) < 0)
        head.state = REPORT_UNTOUCHED;
    return head;
}

bool script_is_untaken(const struct script_run *run)
{
    return run->took_spare && read_head(run).state == REPORT_UNTOUCHED;
}

int script_directory_error(const struct script_run *run)
{
    struct report head = read_head(run);
    return head.state == REPORT_BAD_DIRECTORY ? (int)head.value : 0;
}

int script_read_report(const struct script_run *run, struct strv *report, struct error *err)
{
    if (run->report_path)
        return plain_read_report(run, report, err);
    struct report head = read_head(run);
    if (head.state == REPORT_TOO_LARGE || (head.state == REPORT_EXITED && head.value > REPORT_CAPACITY))
        return error_set(err, E2BIG, "the environment is limited to 1 MB");
    if (head.state != REPORT_EXITED)
        return 0;

    autofree char *strings = xcalloc(head.value + 1, 1);
    if (pread(run->memory, strings, head.value, sizeof head) != head.value)
        return error_set(err, EIO, "the shell's report cannot be read");
    for (const char *text = strings; text < strings + head.value; text += strlen(text) + 1)
        strv_add(report, text);
    return 0;
}

void script_clear(struct script_run *run)
{
    if (run->report_path)
        unlink(run->report_path);
    free(TAKE(run->report_path));
    close_at(&run->report_file);
    free(TAKE(run->strings));
    close_at(&run->memory);
}
