/* Commands. */
#include <string.h>
#include <sys/param.h>

#include "lib/base/text.h"
#include "sdk/c/capture.h"
#include "sdk/c/internal.h"

enum {
    LARGEST_SCRIPT = 4 << 20,
    STDIN_CHUNK = 256 << 10,
    OUTPUT_KEPT = 16 << 20,
};

struct warmcell_process {
    warmcell_sandbox *sandbox;
    uint64_t id;
    bool attached;
    struct rpc_stream *stream;
    void *response; /* the event points into it */
    struct warmcell_event event;
    struct capture captures[2];
    struct warmcell_result result;
};

static int call(warmcell_sandbox *sandbox, const struct rpc_method *method, const void *request,
                struct warmcell_error *error)
{
    struct rpc_status status;
    automessage void *response = rpc_unary(sandbox->client, method, request, NEVER, &status);
    return response ? 0 : client_guest_failure(sandbox, &status, error);
}

/* For a stream that has ended before the command did. */
static int broken(warmcell_process *process, struct warmcell_error *error)
{
    struct rpc_status status;
    rpc_stream_status(process->stream, &status);
    if (status.code == RPC_OK)
        return client_fail(error, WARMCELL_ERROR_OTHER, "the guest ended the command with no exit status");
    return client_guest_failure(process->sandbox, &status, error);
}

static void *receive(warmcell_process *process)
{
    rpc_message_free(process->response);
    return process->response = rpc_stream_receive(process->stream);
}

struct description {
    PROTO(Command) command;
    PROTO(Terminal) terminal;
};

static void description_clear(struct description *description)
{
    free(description->command.argv);
    free(description->command.env);
}

static int describe(const struct warmcell_command *theirs, struct description *description,
                    struct warmcell_error *error)
{
    struct warmcell_command ours;
    int code = client_copy_sized(
        &ours, sizeof ours, theirs,
        WARMCELL_WITH_STDIN | WARMCELL_MERGE_STDERR | WARMCELL_NO_COMMIT | WARMCELL_TERMINAL, error);
    if (code)
        return code;
    if (!ours.script == !(ours.argv && ours.argv[0]))
        return client_fail(error, WARMCELL_ERROR_INVALID, "a command is either a script or an argv");
    if (ours.script && strlen(ours.script) > LARGEST_SCRIPT)
        return client_fail(error, WARMCELL_ERROR_LIMIT, "a script is limited to 4 MB");

    *description = (struct description){PROTO_INIT(COMMAND), PROTO_INIT(TERMINAL)};
    PROTO(Command) *command = &description->command;
    command->argv = rpc_bytes_list(ours.argv, &command->n_argv);
    command->env = rpc_bytes_list(ours.env, &command->n_env);
    command->script = rpc_bytes(ours.script);
    command->cwd = rpc_bytes(ours.cwd);
    command->group = rpc_bytes(ours.group);
    command->timeout_us = ours.timeout;
    command->has_stdin = !!(ours.flags & WARMCELL_WITH_STDIN);
    command->merge_stderr = !!(ours.flags & WARMCELL_MERGE_STDERR);
    command->no_commit = !!(ours.flags & WARMCELL_NO_COMMIT);
    command->terminal = ours.flags & WARMCELL_TERMINAL ? &description->terminal : NULL;
    description->terminal.rows = ours.rows;
    description->terminal.columns = ours.columns;
    return 0;
}

static warmcell_process *open_process(warmcell_sandbox *sandbox, const struct rpc_method *method,
                                      const void *request, int64_t command_timeout, bool is_last)
{
    warmcell_process *process = xmalloc(sizeof *process);
    *process = (warmcell_process){.sandbox = sandbox,
                                  .attached = method == &RPC_ATTACH,
                                  .stream = rpc_stream_open(sandbox->client, method, NEVER)};
    if (command_timeout > 0)
        rpc_stream_add_header(process->stream, RPC_COMMAND_TIMEOUT_HEADER, command_timeout);
    rpc_stream_send(process->stream, request, is_last);
    return process;
}

static int unacknowledged(warmcell_process **process, struct warmcell_error *error)
{
    int code = (*process)->response
                   ? client_fail(error, WARMCELL_ERROR_OTHER, "the guest did not acknowledge the command")
                   : broken(*process, error);
    warmcell_process_close(TAKE(*process));
    return code;
}

int warmcell_exec(warmcell_sandbox *sandbox, const struct warmcell_command *command,
                  warmcell_process **process, struct warmcell_error *error)
{
    *process = NULL;
    __attribute__((cleanup(description_clear))) struct description description = {0};
    int code = describe(command, &description, error);
    if (code)
        return code;
    PROTO(ExecRequest) request = PROTO_INIT(EXEC_REQUEST);
    request.request_case = WARMCELL__V1__EXEC_REQUEST__REQUEST_START;
    request.start = &description.command;
    *process = open_process(sandbox, &RPC_EXEC, &request, description.command.timeout_us,
                            !description.command.has_stdin);

    const PROTO(ExecResponse) *response = receive(*process);
    if (!response || response->event_case != WARMCELL__V1__EXEC_RESPONSE__EVENT_STARTED)
        return unacknowledged(process, error);
    (*process)->id = response->started->order;
    return 0;
}

int warmcell_start(warmcell_sandbox *sandbox, const struct warmcell_command *command, uint64_t *id,
                   struct warmcell_error *error)
{
    __attribute__((cleanup(description_clear))) struct description description = {0};
    int code = describe(command, &description, error);
    if (code)
        return code;
    PROTO(StartRequest) request = PROTO_INIT(START_REQUEST);
    request.command = &description.command;
    struct rpc_status status;
    automessage PROTO(StartResponse) *response =
        rpc_unary(sandbox->client, &RPC_START, &request, NEVER, &status);
    if (!response)
        return client_guest_failure(sandbox, &status, error);
    *id = response->started ? response->started->order : 0;
    return 0;
}

int warmcell_attach(warmcell_sandbox *sandbox, uint64_t id, uint64_t offset, uint32_t flags,
                    warmcell_process **process, struct warmcell_error *error)
{
    *process = NULL;
    if (flags & ~(uint32_t)WARMCELL_NO_OUTPUT)
        return client_fail(error, WARMCELL_ERROR_INVALID, "the flags %#x do not apply to this call", flags);
    PROTO(AttachRequest) request = PROTO_INIT(ATTACH_REQUEST);
    request.order = id;
    request.offset = offset;
    request.no_output = !!flags;
    *process = open_process(sandbox, &RPC_ATTACH, &request, 0, true);

    const PROTO(AttachResponse) *response = receive(*process);
    if (!response || response->event_case != WARMCELL__V1__ATTACH_RESPONSE__EVENT_SKIPPED)
        return unacknowledged(process, error);
    (*process)->id = id;
    (*process)->result.skipped = flags ? 0 : response->skipped;
    return 0;
}

uint64_t warmcell_process_id(const warmcell_process *process)
{
    return process->id;
}

/* False for a response from a later version. Both kinds of response number these three events alike. */
static bool translate(int kind, ProtobufCBinaryData output, PROTO(Exit) * exit, struct warmcell_event *event)
{
    switch (kind) {
    case WARMCELL__V1__EXEC_RESPONSE__EVENT_STDOUT:
        *event =
            (struct warmcell_event){.type = WARMCELL_EVENT_STDOUT, .data = output.data, .length = output.len};
        return true;
    case WARMCELL__V1__EXEC_RESPONSE__EVENT_STDERR:
        *event =
            (struct warmcell_event){.type = WARMCELL_EVENT_STDERR, .data = output.data, .length = output.len};
        return true;
    case WARMCELL__V1__EXEC_RESPONSE__EVENT_EXIT:
        *event = (struct warmcell_event){.type = WARMCELL_EVENT_EXIT,
                                         .exit_code = exit->code,
                                         .signal = exit->signal,
                                         .timed_out = exit->timed_out,
                                         .out_of_memory = exit->out_of_memory,
                                         .memory_limit = exit->memory_limit};
        if (exit->commit_error[0]) {
            text_make_printable(exit->commit_error);
            event->commit_error = exit->commit_error;
        }
        return true;
    default:
        return false;
    }
}

int warmcell_process_next(warmcell_process *process, const struct warmcell_event **result,
                          struct warmcell_error *error)
{
    struct warmcell_event *event = &process->event;
    *result = event;
    if (event->type == WARMCELL_EVENT_EXIT)
        return 0;
    if (!event->type && process->result.skipped) {
        *event = (struct warmcell_event){.type = WARMCELL_EVENT_SKIPPED, .length = process->result.skipped};
        return 0;
    }
    event->data = NULL;
    event->length = 0;
    while (receive(process)) {
        const PROTO(ExecResponse) *ran = process->response;
        const PROTO(AttachResponse) *attached = process->response;
        if (process->attached ? translate((int)attached->event_case, attached->stdout, attached->exit, event)
                              : translate((int)ran->event_case, ran->stdout, ran->exit, event))
            return 0;
    }
    return broken(process, error);
}

int warmcell_process_collect(warmcell_process *process, size_t limit, const struct warmcell_result **result,
                             struct warmcell_error *error)
{
    struct capture *captures = process->captures;
    if (!captures[0].limit)
        captures[0].limit = captures[1].limit = limit ? MIN(limit, SIZE_MAX / 2) : OUTPUT_KEPT;
    const struct warmcell_event *event = NULL;
    int code = 0;
    while (!(code = warmcell_process_next(process, &event, error)) && event->type != WARMCELL_EVENT_EXIT)
        if (event->type == WARMCELL_EVENT_STDOUT || event->type == WARMCELL_EVENT_STDERR)
            capture_add(&captures[event->type == WARMCELL_EVENT_STDERR], event->data, event->length);
    process->result.exit = event;
    process->result.out = capture_finish(&captures[0]);
    process->result.err = capture_finish(&captures[1]);
    *result = code ? NULL : &process->result;
    return code;
}

static int send_input(warmcell_process *process, ProtobufCBinaryData data, bool close,
                      struct warmcell_error *error)
{
    PROTO(SendInputRequest) request = PROTO_INIT(SEND_INPUT_REQUEST);
    request.order = process->id;
    request.data = data;
    request.close = close;
    struct rpc_status status;
    automessage void *response =
        rpc_unary(process->sandbox->client, &RPC_SEND_INPUT, &request, NEVER, &status);
    if (status.code == RPC_FAILED_PRECONDITION)
        status.code = RPC_CANCELLED;
    return response ? 0 : client_guest_failure(process->sandbox, &status, error);
}

static int stream_input(warmcell_process *process, ProtobufCBinaryData data, struct warmcell_error *error)
{
    PROTO(ExecRequest) request = PROTO_INIT(EXEC_REQUEST);
    request.request_case = WARMCELL__V1__EXEC_REQUEST__REQUEST_STDIN;
    request.stdin = data;
    return rpc_stream_send(process->stream, &request, false)
               ? 0
               : client_fail(error, WARMCELL_ERROR_CANCELLED,
                             "the command has ended, or its stdin is closed");
}

int warmcell_process_write(warmcell_process *process, const void *data, size_t length,
                           struct warmcell_error *error)
{
    int code = 0;
    for (size_t sent = 0; sent < length && !code; sent += STDIN_CHUNK) {
        const ProtobufCBinaryData chunk = {MIN(length - sent, STDIN_CHUNK), (uint8_t *)data + sent};
        code = process->attached ? send_input(process, chunk, false, error)
                                 : stream_input(process, chunk, error);
    }
    return code;
}

void warmcell_process_close_stdin(warmcell_process *process)
{
    PROTO(ExecRequest) request = PROTO_INIT(EXEC_REQUEST);
    request.request_case = WARMCELL__V1__EXEC_REQUEST__REQUEST_CLOSE_STDIN;
    request.close_stdin = true;
    if (process->attached)
        send_input(process, rpc_bytes(NULL), true, NULL);
    else
        rpc_stream_send(process->stream, &request, true);
}

int warmcell_signal(warmcell_sandbox *sandbox, uint64_t id, int signal, struct warmcell_error *error)
{
    PROTO(SignalRequest) request = PROTO_INIT(SIGNAL_REQUEST);
    request.order = id;
    request.signal = signal;
    return call(sandbox, &RPC_SIGNAL, &request, error);
}

int warmcell_resize(warmcell_sandbox *sandbox, uint64_t id, uint32_t rows, uint32_t columns,
                    struct warmcell_error *error)
{
    PROTO(Terminal) terminal = PROTO_INIT(TERMINAL);
    terminal.rows = rows;
    terminal.columns = columns;
    PROTO(ResizeRequest) request = PROTO_INIT(RESIZE_REQUEST);
    request.order = id;
    request.terminal = &terminal;
    return call(sandbox, &RPC_RESIZE, &request, error);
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
    free(process->captures[0].data);
    free(process->captures[1].data);
    free(process);
}
