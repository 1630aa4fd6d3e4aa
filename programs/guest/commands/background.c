#include "programs/guest/commands/background.h"

#include <inttypes.h>
#include <sys/param.h>

#include "programs/guest/commands/backlog.h"
#include "programs/guest/commands/process.h"

enum {
    MAX_QUEUED_RESPONSES = 4,
    LARGEST_RESPONSE = 256 << 10,
    ENDED_KEPT = 1024,
    ENDED_BACKLOGS = 16, /* all that have ended keep as much output as this many may */
};

struct reader {
    struct background *background;
    struct rpc_call *call;
    uint64_t offset;
    bool wants_output;
    bool waits;
    size_t queued;
    LIST_ENTRY(reader) link;
};

struct input {
    struct background *background;
    struct rpc_call *call;
    const PROTO(SendInputRequest) * request;
    TAILQ_ENTRY(input) link;
};

struct background {
    uint64_t sequence;
    struct guest *guest;
    struct process *process; /* NULL once it has ended */
    struct ending ending;
    struct backlog backlog;
    LIST_HEAD(, reader) readers;
    TAILQ_HEAD(, input) inputs;  /* the first is being written */
    LIST_ENTRY(background) link; /* those that ended are in that order, the latest first */
};

/* What a reader has yet to get is kept, and holds the command up once it is more than a backlog. */
static void trim(struct background *background)
{
    struct backlog *backlog = &background->backlog;
    uint64_t oldest = backlog->end - MIN(backlog->end, background->guest->settings->backlog);
    uint64_t needed = oldest;
    struct reader *reader = NULL;
    LIST_FOREACH (reader, &background->readers, link)
        if (reader->wants_output)
            needed = MIN(needed, reader->offset);
    backlog_drop_before(backlog, needed);
    if (background->process)
        process_pause(background->process, needed < oldest);
}

static void send_ending(struct reader *reader)
{
    struct ending *ending = &reader->background->ending;
    PROTO(AttachResponse) response = PROTO_INIT(ATTACH_RESPONSE);
    response.event_case = WARMCELL__V1__ATTACH_RESPONSE__EVENT_EXIT;
    response.exit = &ending->exit;
    if (reader->background->process)
        rpc_call_fail(reader->call, RPC_OK, "%s", "");
    else if (ending->status.code == RPC_OK)
        rpc_call_reply(reader->call, &response);
    else
        rpc_call_end(reader->call, &ending->status);
    LIST_REMOVE(reader, link);
    free(reader);
}

/* It may free the reader. */
static void feed(struct reader *reader)
{
    const struct background *background = reader->background;
    while (reader->wants_output && reader->offset < background->backlog.end) {
        if (reader->queued >= MAX_QUEUED_RESPONSES)
            return;
        bool is_stderr = false;
        PROTO(AttachResponse) response = PROTO_INIT(ATTACH_RESPONSE);
        response.stdout.len = backlog_read(&background->backlog, reader->offset, LARGEST_RESPONSE, &is_stderr,
                                           &response.stdout.data);
        response.event_case = is_stderr ? WARMCELL__V1__ATTACH_RESPONSE__EVENT_STDERR
                                        : WARMCELL__V1__ATTACH_RESPONSE__EVENT_STDOUT;
        reader->offset += response.stdout.len;
        reader->queued = rpc_call_send(reader->call, &response);
    }
    if (!background->process || !reader->waits)
        send_ending(reader);
}

static void feed_all(struct background *background)
{
    for (struct reader *reader = LIST_FIRST(&background->readers), *next = NULL; reader; reader = next) {
        next = LIST_NEXT(reader, link);
        feed(reader);
    }
    trim(background);
}

static void output(void *context, bool is_stderr, void *data, size_t size)
{
    struct background *background = context;
    backlog_add(&background->backlog, is_stderr, data, size);
    feed_all(background);
}

static void refuse_inputs(struct background *background)
{
    for (struct input *input = NULL; (input = TAILQ_FIRST(&background->inputs)); free(input)) {
        TAILQ_REMOVE(&background->inputs, input, link);
        if (input->request->data.len)
            rpc_call_refuse(input->call, RPC_FAILED_PRECONDITION, "stdin-closed",
                            background->process ? "the command's stdin is closed" : "the command has ended");
        else
            rpc_call_reply(input->call, &(PROTO(SendInputResponse))PROTO_INIT(SEND_INPUT_RESPONSE));
    }
}

static void write_next(struct background *background)
{
    const struct input *input = TAILQ_FIRST(&background->inputs);
    if (!background->process || !process_has_stdin(background->process))
        refuse_inputs(background);
    else if (input)
        process_write(background->process, input->request->data.data, input->request->data.len);
}

static void written(void *context)
{
    struct background *background = context;
    autofree struct input *input = TAILQ_FIRST(&background->inputs);
    TAILQ_REMOVE(&background->inputs, input, link);
    if (input->request->close)
        process_close_stdin(background->process);
    rpc_call_reply(input->call, &(PROTO(SendInputResponse))PROTO_INIT(SEND_INPUT_RESPONSE));
    write_next(background);
}

static void forget_oldest(struct guest *guest)
{
    size_t count = 0;
    uint64_t bytes = 0;
    for (struct background *old = LIST_FIRST(&guest->background), *next = NULL; old; old = next) {
        next = LIST_NEXT(old, link);
        if (old->process || !LIST_EMPTY(&old->readers))
            continue;
        bytes += old->backlog.end - old->backlog.start;
        if (++count > ENDED_KEPT || bytes > ENDED_BACKLOGS * guest->settings->backlog)
            backlog_drop_before(&old->backlog, old->backlog.end);
        if (count > ENDED_KEPT) {
            LIST_REMOVE(old, link);
            free(old);
        }
    }
}

void background_clear(struct guest *guest)
{
    for (struct background *old = NULL; (old = LIST_FIRST(&guest->background)); free(old)) {
        backlog_drop_before(&old->backlog, old->backlog.end);
        LIST_REMOVE(old, link);
    }
}

static void ended(void *context, const struct ending *ending)
{
    struct background *background = context;
    struct guest *guest = background->guest;
    background->process = NULL;
    background->ending = *ending;
    refuse_inputs(background);
    feed_all(background);
    LIST_REMOVE(background, link);
    LIST_INSERT_HEAD(&guest->background, background, link);
    forget_oldest(guest);
}

void serve_start(struct rpc_call *call, const void *message, void *context)
{
    static const struct process_events events = {output, written, ended};
    struct guest *guest = context;
    const PROTO(Command) *command = ((const PROTO(StartRequest) *)message)->command;
    if (!command) {
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "the request has no command");
        return;
    }
    struct background *background = xcalloc(1, sizeof *background);
    background->process = process_start(guest, call, command, false, &events, background);
    if (!background->process) {
        free(background);
        return;
    }
    background->guest = guest;
    background->sequence = process_sequence(background->process);
    TAILQ_INIT(&background->inputs);
    LIST_INSERT_HEAD(&guest->background, background, link);

    PROTO(Started) started = PROTO_INIT(STARTED);
    started.order = background->sequence;
    PROTO(StartResponse) response = PROTO_INIT(START_RESPONSE);
    response.started = &started;
    rpc_call_reply(call, &response);
}

/* NULL after it has failed the call. */
static struct background *find(struct rpc_call *call, const struct guest *guest, uint64_t sequence)
{
    struct background *background = NULL;
    LIST_FOREACH (background, &guest->background, link)
        if (background->sequence == sequence)
            return background;
    rpc_call_fail(call, RPC_NOT_FOUND,
                  "there is no background command %" PRIu64
                  "; of those that have ended, the last %d are kept",
                  sequence, ENDED_KEPT);
    return NULL;
}

static void reader_drained(void *context)
{
    struct reader *reader = context;
    reader->queued = 0;
    feed_all(reader->background);
}

static void reader_left(void *context)
{
    autofree struct reader *reader = context;
    rpc_call_fail(reader->call, RPC_CANCELLED, "the caller left");
    LIST_REMOVE(reader, link);
    trim(reader->background);
}

void serve_attach(struct rpc_call *call, const void *message, void *guest)
{
    const PROTO(AttachRequest) *request = message;
    struct background *background = find(call, guest, request->order);
    if (!background)
        return;
    const struct backlog *backlog = &background->backlog;
    if (request->offset > backlog->end) {
        rpc_call_fail(call, RPC_INVALID_ARGUMENT, "the offset is past the command's output");
        return;
    }
    struct reader *reader = xmalloc(sizeof *reader);
    *reader = (struct reader){.background = background,
                              .call = call,
                              .offset = MAX(request->offset, backlog->start),
                              .wants_output = !request->no_output,
                              .waits = !request->no_wait};
    LIST_INSERT_HEAD(&background->readers, reader, link);
    rpc_call_listen(call, &(struct rpc_call_events){.cancelled = reader_left, .drained = reader_drained},
                    reader);

    PROTO(AttachResponse) response = PROTO_INIT(ATTACH_RESPONSE);
    response.event_case = WARMCELL__V1__ATTACH_RESPONSE__EVENT_SKIPPED;
    response.skipped = reader->offset - request->offset;
    reader->queued = rpc_call_send(call, &response);
    feed(reader);
}

/* What is being written is written to its end. */
static void sender_left(void *context)
{
    struct input *input = context;
    if (input == TAILQ_FIRST(&input->background->inputs))
        return;
    TAILQ_REMOVE(&input->background->inputs, input, link);
    rpc_call_fail(input->call, RPC_CANCELLED, "the caller left");
    free(input);
}

void serve_send_input(struct rpc_call *call, const void *message, void *guest)
{
    const PROTO(SendInputRequest) *request = message;
    struct background *background = find(call, guest, request->order);
    if (!background)
        return;
    struct input *input = xmalloc(sizeof *input);
    *input = (struct input){.background = background, .call = call, .request = request};
    rpc_call_listen(call, &(struct rpc_call_events){.cancelled = sender_left}, input);
    TAILQ_INSERT_TAIL(&background->inputs, input, link);
    if (input == TAILQ_FIRST(&background->inputs))
        write_next(background);
}
