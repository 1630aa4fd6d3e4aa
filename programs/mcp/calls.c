#include "programs/mcp/calls.h"

#include <sys/queue.h>

#include "lib/base/clock.h"
#include "lib/base/thread.h"
#include "programs/cli/output.h"

enum {
    MOST_CALLS = 256
};

struct call {
    struct tool_call public; /* first */
    const struct session_options *options;
    const struct tool *tool;
    json_t *id;
    void (*respond)(json_t *id, json_t *result);

    /* Under the lock. */
    uint64_t ticket;
    bool cancelled;
    warmcell_process *process;
    LIST_ENTRY(call) link;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    LIST_HEAD(, call) calls;
    size_t count;
    uint64_t tickets;
    uint64_t turn;
    warmcell_sandbox *sandbox; /* NULL until it is needed, and after it has ended */
} shared = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void pass_turn(const struct call *call)
{
    shared.turn += shared.turn == call->ticket;
    pthread_cond_broadcast(&shared.changed);
}

static void watch_process(struct tool_call *public, warmcell_process *process)
{
    struct call *call = (struct call *)public;
    pthread_mutex_lock(&shared.lock);
    call->process = process;
    if (process && call->cancelled)
        warmcell_process_cancel(process);
    pass_turn(call);
    pthread_mutex_unlock(&shared.lock);
}

/* False when it was cancelled meanwhile. */
static bool await_turn(struct call *call)
{
    pthread_mutex_lock(&shared.lock);
    while (shared.turn != call->ticket)
        pthread_cond_wait(&shared.changed, &shared.lock);
    call->public.sandbox = shared.sandbox;
    bool wanted = !call->cancelled;
    pthread_mutex_unlock(&shared.lock);
    return wanted;
}

static void replace_sandbox(const warmcell_sandbox *old, warmcell_sandbox *new)
{
    pthread_mutex_lock(&shared.lock);
    if (shared.sandbox == old)
        shared.sandbox = new;
    pthread_mutex_unlock(&shared.lock);
}

static int perform(struct call *call)
{
    struct tool_call *public = &call->public;
    if (tool_check_arguments(call->tool, public))
        return public->error.code;
    if (!public->sandbox) {
        public->sandbox = session_claim(call->options, &public->error);
        replace_sandbox(NULL, public->sandbox);
        if (public->sandbox && public->error.code)
            fprintf(public->text, "[not all was copied into the sandbox: %s]\n", public->error.message);
    }
    return public->sandbox ? call->tool->run(public) : WARMCELL_ERROR_OTHER;
}

static json_t *result_of(const char *text, size_t length, bool is_error)
{
    return json_pack("{s[{ss so}] sb}", "content", "type", "text", "text", json_bytes(text, length),
                     "isError", is_error);
}

static void *run_call(void *argument)
{
    autofree struct call *call = argument;
    autofree char *text = NULL;
    size_t length = 0;
    FILE *stream = call->public.text = open_memstream(&text, &length);
    if (!stream)
        abort();
    int code = await_turn(call) ? perform(call) : 0;
    if (code)
        fputs(call->public.error.message, stream);
    if (code == WARMCELL_ERROR_SANDBOX_GONE &&
        strcmp(warmcell_error_reason(&call->public.error), "unreachable") != 0) {
        fputs(". Its files and variables are lost. The next call gets a fresh sandbox.", stream);
        replace_sandbox(call->public.sandbox, NULL);
    }
    fclose(stream);

    pthread_mutex_lock(&shared.lock);
    pass_turn(call);
    bool wanted = !call->cancelled;
    LIST_REMOVE(call, link);
    pthread_mutex_unlock(&shared.lock);
    if (wanted)
        call->respond(call->id, result_of(text, length, code));
    json_decref(call->id);
    json_decref(call->public.arguments);

    pthread_mutex_lock(&shared.lock);
    shared.count--;
    pthread_cond_broadcast(&shared.changed);
    pthread_mutex_unlock(&shared.lock);
    return NULL;
}

void calls_start(const struct session_options *options, const struct tool *tool, json_t *id,
                 json_t *arguments, void (*respond)(json_t *id, json_t *result))
{
    struct call *call = xmalloc(sizeof *call);
    *call = (struct call){.public = {.arguments = json_incref(arguments), .watch = watch_process},
                          .options = options,
                          .tool = tool,
                          .id = json_incref(id),
                          .respond = respond};
    struct error err = {.text = "at most 256 calls may be open at once"};
    pthread_mutex_lock(&shared.lock);
    call->ticket = shared.tickets;
    bool started = shared.count < MOST_CALLS && thread_start(NULL, run_call, call, &err) == 0;
    if (started) {
        LIST_INSERT_HEAD(&shared.calls, call, link);
        shared.tickets++;
        shared.count++;
    }
    pthread_mutex_unlock(&shared.lock);
    if (started)
        return;
    respond(id, result_of(err.text, strlen(err.text), true));
    json_decref(arguments);
    json_decref(id);
    free(call);
}

void calls_cancel(const json_t *id)
{
    pthread_mutex_lock(&shared.lock);
    struct call *call = NULL;
    LIST_FOREACH (call, &shared.calls, link) {
        call->cancelled |= json_equal(call->id, id);
        if (call->cancelled && call->process)
            warmcell_process_cancel(call->process);
    }
    pthread_mutex_unlock(&shared.lock);
}

void calls_await(int64_t until)
{
    pthread_mutex_lock(&shared.lock);
    while (shared.count && clock_now() < until)
        pthread_cond_clockwait(&shared.changed, &shared.lock, CLOCK_MONOTONIC, TIMESPEC(until));
    pthread_mutex_unlock(&shared.lock);
}
