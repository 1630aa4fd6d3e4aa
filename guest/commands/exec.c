#include "guest/commands/exec.h"

#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "guest/commands/environment.h"
#include "guest/commands/invocation.h"
#include "guest/commands/pipes.h"

enum {
    MAX_COMMANDS = 256,
    MAX_QUEUED_RESPONSES = 4,
    KILL_PATIENCE_MS = 20000,
};

struct command {
    struct guest *guest;
    struct rpc_call *call;
    char *directory;
    int keeper;
    uv_poll_t verdict;
    uv_timer_t timer;
    struct inlet *input;
    struct outlet *output;
    struct outlet *errors;
    bool killing;
    bool timed_out;
};

static void pause_output(struct command *command, bool paused)
{
    outlet_pause(command->output, paused);
    outlet_pause(command->errors, paused);
}

static void send_output(struct command *command, PROTO(ExecResponse__EventCase) stream, void *data,
                        size_t size)
{
    PROTO(ExecResponse) response = PROTO_INIT(EXEC_RESPONSE);
    response.event_case = stream;
    response.stdout = (ProtobufCBinaryData){size, data}; /* one union with stderr */
    if (rpc_call_send(command->call, &response) >= MAX_QUEUED_RESPONSES)
        pause_output(command, true);
}

static void send_stdout(void *context, void *data, size_t size)
{
    send_output(context, WARMCELL__V1__EXEC_RESPONSE__EVENT_STDOUT, data, size);
}

static void send_stderr(void *context, void *data, size_t size)
{
    send_output(context, WARMCELL__V1__EXEC_RESPONSE__EVENT_STDERR, data, size);
}

static void output_drained(void *context)
{
    pause_output(context, false);
}

static void send_exit(const struct command *command, int status)
{
    PROTO(Exit) ending = PROTO_INIT(EXIT);
    ending.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    ending.timed_out = command->timed_out;
    ending.code = ending.timed_out ? 124 : ending.signal ? 128 + ending.signal : WEXITSTATUS(status);
    PROTO(ExecResponse) response = PROTO_INIT(EXEC_RESPONSE);
    response.event_case = WARMCELL__V1__EXEC_RESPONSE__EVENT_EXIT;
    response.exit = &ending;
    rpc_call_reply(command->call, &response);
}

static void report(const struct command *command, const struct verdict *verdict)
{
    if (!verdict)
        rpc_call_fail(
            command->call, RPC_RESOURCE_EXHAUSTED,
            "the guest lost track of the command; the sandbox may be out of memory or of processes");
    else if (verdict->kind == VERDICT_ENDED)
        send_exit(command, verdict->value);
    else if (verdict->kind == VERDICT_BAD_DIRECTORY)
        rpc_call_fail(command->call, RPC_FAILED_PRECONDITION, "cannot enter the directory %s: %s",
                      command->directory, strerror(verdict->value));
    else if (verdict->value == EAGAIN)
        rpc_call_fail(command->call, RPC_RESOURCE_EXHAUSTED,
                      "the sandbox is at its limit of %" PRIu64 " processes", command->guest->settings->pids);
    else
        rpc_call_fail(command->call, RPC_RESOURCE_EXHAUSTED, "cannot start a process: %s",
                      strerror(verdict->value));
}

static void free_command(uv_handle_t *timer)
{
    autofree struct command *command = timer->data;
    free(command->directory);
}

static void close_timer(uv_handle_t *verdict)
{
    uv_close((uv_handle_t *)&((struct command *)verdict->data)->timer, free_command);
}

static void finish(struct command *command, const struct verdict *verdict)
{
    inlet_close(TAKE(command->input));
    outlet_close(TAKE(command->output));
    outlet_close(TAKE(command->errors));
    report(command, verdict);

    uv_timer_stop(&command->timer);
    uv_close((uv_handle_t *)&command->verdict, close_timer);
    keepers_return(&command->guest->keepers, command->keeper,
                   verdict && verdict->reusable && !command->killing);
    command->guest->running--;
}

static void verdict_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct command *command = poll->data;
    struct verdict verdict;
    ssize_t length = recv(command->keeper, &verdict, sizeof verdict, MSG_DONTWAIT);
    if (length >= 0 || (errno != EAGAIN && errno != EINTR))
        finish(command, length == sizeof verdict ? &verdict : NULL);
}

static void keeper_overdue(uv_timer_t *timer)
{
    finish(timer->data, NULL);
}

static void kill_command(void *context)
{
    struct command *command = context;
    if (command->killing)
        return;
    command->killing = true;
    shutdown(command->keeper, SHUT_WR);
    uv_timer_start(&command->timer, keeper_overdue, KILL_PATIENCE_MS, 0);
}

static void timed_out(uv_timer_t *timer)
{
    struct command *command = timer->data;
    command->timed_out = true;
    kill_command(command);
}

static void input_written(void *context)
{
    rpc_call_receive(((struct command *)context)->call);
}

static void input_received(void *context, const void *message)
{
    struct command *command = context;
    const PROTO(ExecRequest) *request = message;
    if (!request || request->request_case == WARMCELL__V1__EXEC_REQUEST__REQUEST_CLOSE_STDIN)
        inlet_close(TAKE(command->input));
    else if (request->request_case == WARMCELL__V1__EXEC_REQUEST__REQUEST_STDIN)
        inlet_write(command->input, request->stdin.data, request->stdin.len);
    else
        rpc_call_receive(command->call); /* from a later version */
}

static void acknowledge(struct command *command)
{
    PROTO(Started) started = PROTO_INIT(STARTED);
    started.order = ++command->guest->last_order;
    PROTO(ExecResponse) response = PROTO_INIT(EXEC_RESPONSE);
    response.event_case = WARMCELL__V1__EXEC_RESPONSE__EVENT_STARTED;
    response.started = &started;
    rpc_call_send(command->call, &response);
}

static struct command *watch(struct guest *guest, struct rpc_call *call, int keeper, int64_t timeout)
{
    static const struct rpc_call_events events = {kill_command, input_received, output_drained};
    struct command *command = xmalloc(sizeof *command);
    *command = (struct command){.guest = guest, .call = call, .keeper = keeper};
    guest->running++;
    rpc_call_listen(call, &events, command);

    uv_timer_init(&guest->loop, &command->timer);
    if (uv_poll_init(&guest->loop, &command->verdict, keeper) < 0)
        abort();
    command->timer.data = command->verdict.data = command;
    uv_poll_start(&command->verdict, UV_READABLE, verdict_ready);
    if (timeout) {
        uv_update_time(&guest->loop);
        uv_timer_start(&command->timer, timed_out, (uint64_t)timeout / MILLISECOND + 1, 0);
    }
    return command;
}

static int start(struct guest *guest, struct rpc_call *call, const PROTO(Command) * request,
                 struct error *err)
{
    __attribute__((cleanup(invocation_clear))) struct invocation invocation = {0};
    if (guest->running == MAX_COMMANDS)
        return error_set(err, E2BIG, "a sandbox is limited to %d commands at once", MAX_COMMANDS);
    if (invocation_prepare(&invocation, guest, request, err) < 0)
        return error_result(err);

    autoclose int their_input = -1;
    autoclose int our_input = -1;
    autoclose int our_output = -1;
    autoclose int their_output = -1;
    autoclose int our_errors = -1;
    autoclose int their_errors = -1;
    if ((request->has_stdin && pipe_for_command(&their_input, &our_input) < 0) ||
        pipe_for_command(&our_output, &their_output) < 0 ||
        (!request->merge_stderr && pipe_for_command(&our_errors, &their_errors) < 0))
        return error_errno(err, "cannot make a pipe");

    const struct order order = {
        .directory = invocation.directory,
        .program = invocation.program,
        .argv = &invocation.argv,
        .env = &invocation.env,
        .stdio = {request->has_stdin ? their_input : guest->null, their_output,
                  request->merge_stderr ? their_output : their_errors},
        .long_script = invocation.long_script,
    };
    int keeper = keepers_dispatch(&guest->keepers, &order, err);
    if (keeper < 0)
        return keeper;

    /* The rest overlaps with the start of the process. */
    struct command *command = watch(guest, call, keeper, request->timeout_us);
    command->directory = TAKE(invocation.directory);
    command->output = outlet_open(&guest->loop, take_fd(&our_output), send_stdout, command);
    if (our_errors >= 0)
        command->errors = outlet_open(&guest->loop, take_fd(&our_errors), send_stderr, command);
    acknowledge(command);
    if (our_input >= 0) {
        command->input = inlet_open(&guest->loop, take_fd(&our_input), input_written, command);
        rpc_call_receive(call);
    }
    return 0;
}

static void refuse(struct rpc_call *call, const struct error *err)
{
    rpc_call_fail(call, err->code == EINVAL ? RPC_INVALID_ARGUMENT : RPC_RESOURCE_EXHAUSTED, "%s", err->text);
}

void serve_exec(struct rpc_call *call, const void *message, void *context)
{
    const PROTO(ExecRequest) *request = message;
    struct error err;
    if (request->request_case != WARMCELL__V1__EXEC_REQUEST__REQUEST_START)
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "the first request must be a start");
    else if (request->start->base.n_unknown_fields)
        rpc_call_fail(call, RPC_UNIMPLEMENTED,
                      "the command uses a feature that this sandbox's guest is too old for");
    else if (start(context, call, request->start, &err) < 0)
        refuse(call, &err);
}

void serve_set_environment(struct rpc_call *call, const void *message, void *context)
{
    struct guest *guest = context;
    const PROTO(SetEnvironmentRequest) *request = message;
    autostrv struct strv env = {0};
    struct error err;
    if (environment_with(&guest->env, request->env, request->n_env, &env, &err) < 0) {
        refuse(call, &err);
        return;
    }
    struct strv before = guest->env;
    guest->env = env;
    env = before;
    rpc_call_reply(call, &(PROTO(SetEnvironmentResponse))PROTO_INIT(SET_ENVIRONMENT_RESPONSE));
}
