#include "programs/guest/commands/exec.h"

#include <inttypes.h>
#include <signal.h>

#include "programs/guest/commands/process.h"

enum {
    MAX_QUEUED_RESPONSES = 4,
};

struct exec {
    struct rpc_call *call;
    struct process *process;
};

static void send_output(void *context, bool is_stderr, void *data, size_t size)
{
    struct exec *exec = context;
    PROTO(ExecResponse) response = PROTO_INIT(EXEC_RESPONSE);
    response.event_case =
        is_stderr ? WARMCELL__V1__EXEC_RESPONSE__EVENT_STDERR : WARMCELL__V1__EXEC_RESPONSE__EVENT_STDOUT;
    response.stdout = (ProtobufCBinaryData){size, data}; /* one union with stderr */
    if (rpc_call_send(exec->call, &response) >= MAX_QUEUED_RESPONSES)
        process_pause(exec->process, true);
}

static void send_ending(void *context, const struct ending *ending)
{
    autofree struct exec *exec = context;
    PROTO(ExecResponse) response = PROTO_INIT(EXEC_RESPONSE);
    response.event_case = WARMCELL__V1__EXEC_RESPONSE__EVENT_EXIT;
    response.exit = (PROTO(Exit) *)&ending->exit;
    if (ending->status.code == RPC_OK)
        rpc_call_reply(exec->call, &response);
    else
        rpc_call_end(exec->call, &ending->status);
}

static void receive_more(void *context)
{
    rpc_call_receive(((struct exec *)context)->call);
}

static void input_received(void *context, const void *message)
{
    struct exec *exec = context;
    const PROTO(ExecRequest) *request = message;
    if (!request || request->request_case == WARMCELL__V1__EXEC_REQUEST__REQUEST_CLOSE_STDIN)
        process_close_stdin(exec->process);
    else if (request->request_case == WARMCELL__V1__EXEC_REQUEST__REQUEST_STDIN)
        process_write(exec->process, request->stdin.data, request->stdin.len);
    else
        receive_more(exec); /* from a later version */
}

static void output_drained(void *context)
{
    process_pause(((struct exec *)context)->process, false);
}

static void cancelled(void *context)
{
    process_kill(((struct exec *)context)->process);
}

void serve_exec(struct rpc_call *call, const void *message, void *guest)
{
    static const struct process_events events = {send_output, receive_more, send_ending};
    const PROTO(ExecRequest) *request = message;
    if (request->request_case != WARMCELL__V1__EXEC_REQUEST__REQUEST_START) {
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "the first request must be a start");
        return;
    }
    struct exec *exec = xmalloc(sizeof *exec);
    *exec = (struct exec){call, process_start(guest, call, request->start, true, &events, exec)};
    if (!exec->process) {
        free(exec);
        return;
    }

    PROTO(Started) started = PROTO_INIT(STARTED);
    started.order = process_sequence(exec->process);
    PROTO(ExecResponse) response = PROTO_INIT(EXEC_RESPONSE);
    response.event_case = WARMCELL__V1__EXEC_RESPONSE__EVENT_STARTED;
    response.started = &started;
    rpc_call_send(call, &response);
    rpc_call_listen(call, &(struct rpc_call_events){cancelled, input_received, output_drained}, exec);
    if (process_has_stdin(exec->process))
        rpc_call_receive(call);
}

static bool was_started(struct rpc_call *call, const struct guest *guest, uint64_t sequence)
{
    if (sequence && sequence <= guest->last_sequence)
        return true;
    rpc_call_fail(call, RPC_NOT_FOUND, "this sandbox has had no command %" PRIu64, sequence);
    return false;
}

void serve_signal(struct rpc_call *call, const void *message, void *guest)
{
    const PROTO(SignalRequest) *request = message;
    struct process *process = process_find(guest, request->order);
    if (!was_started(call, guest, request->order))
        return;
    if (request->signal < 0 || request->signal >= NSIG) {
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "there is no signal %d", request->signal);
        return;
    }
    if (process && request->signal)
        process_signal(process, request->signal);
    else if (process)
        process_kill(process);
    rpc_call_reply(call, &(PROTO(SignalResponse))PROTO_INIT(SIGNAL_RESPONSE));
}

void serve_resize(struct rpc_call *call, const void *message, void *guest)
{
    const PROTO(ResizeRequest) *request = message;
    struct process *process = process_find(guest, request->order);
    if (!was_started(call, guest, request->order))
        return;
    if (!request->terminal || (process && !process_resize(process, request->terminal)))
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "the command has no terminal, or the request no size");
    else
        rpc_call_reply(call, &(PROTO(ResizeResponse))PROTO_INIT(RESIZE_RESPONSE));
}

void serve_set_environment(struct rpc_call *call, const void *message, void *context)
{
    struct guest *guest = context;
    const PROTO(SetEnvironmentRequest) *request = message;
    autostrv struct strv pairs = {0};
    struct error err;
    if (environment_read_pairs(&guest->environment, request->env, request->n_env, &pairs, &err) < 0 ||
        environment_set(&guest->environment, guest->last_sequence, &pairs, &err) < 0)
        guest_refuse(call, &err);
    else
        rpc_call_reply(call, &(PROTO(SetEnvironmentResponse))PROTO_INIT(SET_ENVIRONMENT_RESPONSE));
}
