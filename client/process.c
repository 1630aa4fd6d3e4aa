/* Commands. */
#include <string.h>
#include <sys/param.h>

#include "client/internal.h"

enum {
    LARGEST_SCRIPT = 4 << 20,
    STDIN_CHUNK = 256 << 10,
};

struct warmcell_process {
    warmcell_sandbox *sandbox;
    struct rpc_stream *stream;
    PROTO(ExecResponse) * response; /* the event points into it */
    struct warmcell_event event;
};

/* For a stream that has ended before the command did. */
static int broken(warmcell_process *process, struct warmcell_error *error)
{
    struct rpc_status status;
    rpc_stream_status(process->stream, &status);
    if (status.code == RPC_OK)
        return client_fail(error, WARMCELL_ERROR_OTHER, "the guest ended the command with no exit status");
    return client_guest_failure(process->sandbox, &status, error);
}

static bool receive(warmcell_process *process)
{
    rpc_message_free(process->response);
    process->response = rpc_stream_receive(process->stream);
    return process->response;
}

static void send_start(warmcell_process *process, const struct warmcell_command *command)
{
    PROTO(Command) start = PROTO_INIT(COMMAND);
    autofree ProtobufCBinaryData *argv = start.argv = rpc_bytes_list(command->argv, &start.n_argv);
    autofree ProtobufCBinaryData *env = start.env = rpc_bytes_list(command->env, &start.n_env);
    start.script = rpc_bytes(command->script);
    start.cwd = rpc_bytes(command->cwd);
    start.timeout_us = command->timeout;
    start.has_stdin = !!(command->flags & WARMCELL_WITH_STDIN);
    start.merge_stderr = !!(command->flags & WARMCELL_MERGE_STDERR);

    PROTO(ExecRequest) request = PROTO_INIT(EXEC_REQUEST);
    request.request_case = WARMCELL__V1__EXEC_REQUEST__REQUEST_START;
    request.start = &start;
    rpc_stream_send(process->stream, &request, !start.has_stdin);
}

int warmcell_exec(warmcell_sandbox *sandbox, const struct warmcell_command *theirs, warmcell_process **result,
                  struct warmcell_error *error)
{
    *result = NULL;
    struct warmcell_command command;
    int code = client_copy_sized(&command, sizeof command, theirs,
                                 WARMCELL_WITH_STDIN | WARMCELL_MERGE_STDERR, error);
    if (code)
        return code;
    if (!command.script == !(command.argv && command.argv[0]))
        return client_fail(error, WARMCELL_ERROR_INVALID, "a command is either a script or an argv");
    if (command.script && strlen(command.script) > LARGEST_SCRIPT)
        return client_fail(error, WARMCELL_ERROR_LIMIT, "a script is limited to 4 MB");

    warmcell_process *process = xmalloc(sizeof *process);
    *process =
        (warmcell_process){.sandbox = sandbox, .stream = rpc_stream_open(sandbox->channel, &RPC_EXEC, NEVER)};
    send_start(process, &command);
    if (!receive(process))
        code = broken(process, error);
    else if (process->response->event_case != WARMCELL__V1__EXEC_RESPONSE__EVENT_STARTED)
        code = client_fail(error, WARMCELL_ERROR_OTHER, "the guest did not acknowledge the command");

    if (code)
        warmcell_process_close(process);
    else
        *result = process;
    return code;
}

/* False for a response from a later version. */
static bool translate(const PROTO(ExecResponse) * response, struct warmcell_event *event)
{
    switch (response->event_case) {
    case WARMCELL__V1__EXEC_RESPONSE__EVENT_STDOUT:
        *event = (struct warmcell_event){
            .type = WARMCELL_EVENT_STDOUT, .data = response->stdout.data, .length = response->stdout.len};
        return true;
    case WARMCELL__V1__EXEC_RESPONSE__EVENT_STDERR:
        *event = (struct warmcell_event){
            .type = WARMCELL_EVENT_STDERR, .data = response->stderr.data, .length = response->stderr.len};
        return true;
    case WARMCELL__V1__EXEC_RESPONSE__EVENT_EXIT:
        *event = (struct warmcell_event){.type = WARMCELL_EVENT_EXIT,
                                         .exit_code = response->exit->code,
                                         .signal = response->exit->signal,
                                         .timed_out = response->exit->timed_out};
        return true;
    default:
        return false;
    }
}

int warmcell_process_next(warmcell_process *process, const struct warmcell_event **event,
                          struct warmcell_error *error)
{
    *event = &process->event;
    if (process->event.type == WARMCELL_EVENT_EXIT)
        return 0;
    process->event = (struct warmcell_event){0};
    while (receive(process))
        if (translate(process->response, &process->event))
            return 0;
    return broken(process, error);
}

int warmcell_process_write(warmcell_process *process, const void *data, size_t length,
                           struct warmcell_error *error)
{
    PROTO(ExecRequest) request = PROTO_INIT(EXEC_REQUEST);
    request.request_case = WARMCELL__V1__EXEC_REQUEST__REQUEST_STDIN;
    for (size_t sent = 0; sent < length; sent += request.stdin.len) {
        request.stdin = (ProtobufCBinaryData){MIN(length - sent, STDIN_CHUNK), (uint8_t *)data + sent};
        if (!rpc_stream_send(process->stream, &request, false))
            return client_fail(error, WARMCELL_ERROR_CANCELLED,
                               "the command has ended, or its stdin is closed");
    }
    return 0;
}

void warmcell_process_close_stdin(warmcell_process *process)
{
    rpc_stream_send(process->stream, NULL, true);
}

void warmcell_process_cancel(warmcell_process *process)
{
    rpc_stream_cancel(process->stream);
}

void warmcell_process_close(warmcell_process *process)
{
    if (!process)
        return;
    rpc_message_free(process->response);
    rpc_stream_free(process->stream);
    free(process);
}
