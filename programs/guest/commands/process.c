#include "programs/guest/commands/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/tree.h"
#include "programs/guest/commands/invocation.h"
#include "programs/guest/commands/pipes.h"
#include "programs/guest/commands/stdio.h"

enum {
    KILL_TIMEOUT_MS = 20000,
    SPARE_TIMEOUT_MS = 250,
};

struct process {
    uint64_t sequence; /* first, as the key of guest->processes */
    struct guest *guest;
    const struct process_events *events;
    void *context;

    struct invocation invocation;
    uint32_t flags;
    struct script_run script;
    struct stdio stdio; /* theirs may stay open until nudge(), for a spare shell that has to be replaced */
    int terminal;       /* borrowed from `output`, or -1 */
    struct inlet *input;
    struct outlet *output;
    struct outlet *errors;

    int keeper;
    struct watch *verdict;
    uv_timer_t deadline;
    uv_timer_t nudge;
    bool killing;
    bool timed_out;
};

static struct launch_request request_of(const struct process *process)
{
    const struct invocation *invocation = &process->invocation;
    const int *theirs = process->stdio.theirs;
    return (struct launch_request){.directory = invocation->directory,
                                   .fallback = invocation->fallback,
                                   .program = strv_items(&invocation->argv)[0],
                                   .argv = &invocation->argv,
                                   .env = &invocation->env,
                                   .flags = process->flags,
                                   .descriptors = {theirs[0], theirs[1], theirs[2]},
                                   .descriptor_count = 3};
}

static void clear(struct process *process)
{
    script_clear(&process->script);
    stdio_close(&process->stdio);
    invocation_clear(&process->invocation);
    free(process);
}

static int commit(struct process *process, struct error *err)
{
    autostrv struct strv report = {0};
    if (script_read_report(&process->script, &report, err) < 0)
        return error_result(err);
    return !report.count
               ? 0
               : environment_commit(&process->guest->environment, process->sequence, &process->invocation.env,
                                    strv_items(&report) + 1, report.items[0], err);
}

static void describe_exit(struct process *process, const struct verdict *verdict, struct ending *ending)
{
    PROTO(Exit) *exit = &ending->exit;
    /* Its own process may have ended in any way, such as a shell that had lost one part of a pipeline. */
    int status = verdict->out_of_memory ? W_EXITCODE(0, SIGKILL) : verdict->value;
    exit->out_of_memory = verdict->out_of_memory;
    exit->memory_limit = exit->out_of_memory ? process->guest->memory.limit : 0;
    exit->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    exit->timed_out = process->timed_out && !exit->out_of_memory;
    exit->code = exit->timed_out ? 124 : exit->signal ? 128 + exit->signal : WEXITSTATUS(status);

    struct error err;
    if (!(process->flags & JOB_COMMITS) || process->killing || exit->signal || commit(process, &err) == 0)
        return;
    exit->commit_error = memcpy(ending->status.text, err.text, sizeof ending->status.text);
    text_make_printable(exit->commit_error);
}

static void describe_failure(const struct process *process, const struct verdict *verdict,
                             struct rpc_status *status)
{
    status->code =
        verdict && verdict->kind == VERDICT_BAD_DIRECTORY ? RPC_FAILED_PRECONDITION : RPC_RESOURCE_EXHAUSTED;
    if (status->code == RPC_FAILED_PRECONDITION)
        snprintf(status->reason, sizeof status->reason, "bad-directory");
    char *text = status->text;
    if (!verdict)
        snprintf(text, sizeof status->text,
                 "the guest lost track of the command; the sandbox may be out of memory or of processes");
    else if (verdict->kind == VERDICT_BAD_DIRECTORY)
        snprintf(text, sizeof status->text, "cannot enter the directory %.800s: %s",
                 process->invocation.directory, strerror(verdict->value));
    else if (verdict->value == EAGAIN)
        snprintf(text, sizeof status->text, "the sandbox is at its limit of %" PRIu64 " processes",
                 process->guest->settings->pids);
    else
        snprintf(text, sizeof status->text, "cannot start a process: %s", strerror(verdict->value));
}

static void free_process(uv_handle_t *deadline)
{
    clear(deadline->data);
}

static void close_deadline(uv_handle_t *nudge)
{
    uv_close((uv_handle_t *)&((struct process *)nudge->data)->deadline, free_process);
}

static void finish(struct process *process, const struct verdict *verdict)
{
    struct guest *guest = process->guest;
    inlet_close(TAKE(process->input));
    outlet_close(TAKE(process->output));
    outlet_close(TAKE(process->errors));
    tree_remove(&guest->processes, process, by_number);
    guest->running--;

    struct ending ending = {.exit = PROTO_INIT(EXIT)};
    if (verdict && verdict->kind == VERDICT_ENDED)
        describe_exit(process, verdict, &ending);
    else
        describe_failure(process, verdict, &ending.status);
    process->events->ended(process->context, &ending);

    watch_close(process->verdict);
    keepers_return(&guest->keepers, process->keeper, verdict && verdict->reusable && !process->killing);
    if (process->invocation.script)
        shell_refill(&guest->shell);
    pipe_stock_refill(&guest->pipes, &guest->loop);
    uv_timer_stop(&process->deadline);
    uv_close((uv_handle_t *)&process->nudge, close_deadline);
}

static void verdict_ready(void *context);

/* Another command has killed the spare shell, just as this one was handed to it. */
static bool restart(struct process *process)
{
    struct error err;
    const struct launch_request request = request_of(process);
    int keeper = script_restart(&process->script, &process->guest->shell, &request, &err);
    if (keeper < 0)
        return false;
    watch_close(process->verdict);
    close(process->keeper);
    process->keeper = keeper;
    process->verdict = watch_open(&process->guest->loop, keeper, verdict_ready, process);
    return true;
}

static void verdict_ready(void *context)
{
    struct process *process = context;
    struct verdict verdict;
    ssize_t length = recv(process->keeper, &verdict, sizeof verdict, MSG_DONTWAIT);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    bool exited = length == sizeof verdict && verdict.kind == VERDICT_ENDED;
    if ((!exited || verdict.value) && !process->killing && script_is_untaken(&process->script) &&
        restart(process))
        return;
    int directory_error = exited && verdict.value ? script_directory_error(&process->script) : 0;
    if (directory_error)
        verdict = (struct verdict){VERDICT_BAD_DIRECTORY, directory_error, verdict.reusable};
    finish(process, length == sizeof verdict ? &verdict : NULL);
}

static void keeper_overdue(uv_timer_t *timer)
{
    finish(timer->data, NULL);
}

void process_kill(struct process *process)
{
    if (process->killing)
        return;
    process->killing = true;
    shutdown(process->keeper, SHUT_WR);
    uv_timer_start(&process->deadline, keeper_overdue, KILL_TIMEOUT_MS, 0);
}

static void timed_out(uv_timer_t *timer)
{
    struct process *process = timer->data;
    process->timed_out = true;
    process_kill(process);
}

/* Another command may have stopped the spare shell. */
static void nudge(uv_timer_t *timer)
{
    struct process *process = timer->data;
    if (!script_is_untaken(&process->script)) {
        stdio_close(&process->stdio);
        shell_refill(&process->guest->shell); /* this command is slow, and others may come meanwhile */
        return;
    }
    keeper_signal(process->keeper, SIGCONT, false);
    uv_timer_start(timer, nudge, SPARE_TIMEOUT_MS, 0);
}

static void deliver_stdout(void *context, void *data, size_t size)
{
    const struct process *process = context;
    process->events->output(process->context, false, data, size);
}

static void deliver_stderr(void *context, void *data, size_t size)
{
    const struct process *process = context;
    process->events->output(process->context, true, data, size);
}

/* It overlaps with the start of the process. */
static void watch_over(struct process *process, int64_t timeout)
{
    uv_loop_t *loop = &process->guest->loop;
    struct stdio *stdio = &process->stdio;
    process->terminal = stdio->terminal;
    process->output = TAKE(stdio->outlets[0]);
    process->errors = TAKE(stdio->outlets[1]);
    outlet_listen(process->output, deliver_stdout, process);
    outlet_listen(process->errors, deliver_stderr, process);
    if (stdio->input >= 0)
        process->input = inlet_open(loop, take_fd(&stdio->input), process->events->written, process->context);
    process->verdict = watch_open(loop, process->keeper, verdict_ready, process);

    uv_timer_init(loop, &process->deadline);
    uv_timer_init(loop, &process->nudge);
    process->deadline.data = process->nudge.data = process;
    uv_update_time(loop);
    if (timeout)
        uv_timer_start(&process->deadline, timed_out, (uint64_t)timeout / MILLISECOND + 1, 0);
    /* Keep our copies of the command's descriptors open for now: closing them would take system calls on its
     * start path, and the end of its output would then wake us on its exit path. */
    if (process->script.took_spare || (!process->input && process->terminal < 0))
        uv_timer_start(&process->nudge, nudge, SPARE_TIMEOUT_MS, 0);
    else
        stdio_close(&process->stdio);
}

static int start(struct process *process, const PROTO(Command) * command, bool may_commit, struct error *err)
{
    struct guest *guest = process->guest;
    struct invocation *invocation = &process->invocation;
    if (command->base.n_unknown_fields)
        return error_set(err, ENOTSUP, "the command uses a feature that this sandbox's guest is too old for");
    if (guest->running >= guest->settings->max_commands)
        return error_set(err, E2BIG, "a sandbox is limited to %" PRIu64 " commands at once",
                         guest->settings->max_commands);
    if (invocation_prepare(invocation, &guest->environment, command, !guest->running, err) < 0 ||
        stdio_open(&process->stdio, command, guest, err) < 0)
        return error_result(err);

    bool commits = invocation->script && may_commit && !command->no_commit;
    process->flags = command->terminal ? JOB_TERMINAL : commits ? JOB_COMMITS : 0;
    const struct launch_request request = request_of(process);
    process->keeper = invocation->script
                          ? script_start(&process->script, &guest->shell, invocation->script, &request, err)
                          : keepers_dispatch(&guest->keepers, &request, err);
    if (process->keeper < 0)
        return process->keeper;

    process->sequence = ++guest->last_sequence;
    guest->running++;
    tree_add(&guest->processes, process, by_number);
    watch_over(process, command->timeout_us);
    return 0;
}

struct process *process_start(struct guest *guest, struct rpc_call *call, const PROTO(Command) * command,
                              bool may_commit, const struct process_events *events, void *context)
{
    struct process *process = xmalloc(sizeof *process);
    *process = (struct process){
        .guest = guest, .events = events, .context = context, .script = SCRIPT_RUN_INIT, .stdio = STDIO_INIT};
    struct error err;
    if (start(process, command, may_commit, &err) == 0)
        return process;
    guest_refuse(call, &err);
    clear(process);
    return NULL;
}

uint64_t process_sequence(const struct process *process)
{
    return process->sequence;
}

struct process *process_find(const struct guest *guest, uint64_t sequence)
{
    return tree_find(&guest->processes, &sequence, by_number);
}

void process_pause(struct process *process, bool paused)
{
    outlet_pause(process->output, paused);
    outlet_pause(process->errors, paused);
}

bool process_has_stdin(const struct process *process)
{
    return process->input;
}

void process_write(struct process *process, const void *data, size_t size)
{
    inlet_write(process->input, data, size);
}

/* One that is being killed never sees the end. A terminal has no end but Ctrl-D. */
void process_close_stdin(struct process *process)
{
    if (process->killing)
        return;
    if (process->input && process->terminal >= 0)
        (void)!write(process->terminal, "\x04", 1);
    inlet_close(TAKE(process->input));
}

void process_signal(struct process *process, int number)
{
    process->script.took_spare = false; /* if this kills it, it must stay dead */
    keeper_signal(process->keeper, number, false);
}

/* gVisor sends no SIGWINCH itself. */
bool process_resize(struct process *process, const PROTO(Terminal) * size)
{
    if (process->terminal < 0 || stdio_resize(process->terminal, size) < 0)
        return false;
    keeper_signal(process->keeper, SIGWINCH, true);
    return true;
}
