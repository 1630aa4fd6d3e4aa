#include "programs/plugin-check/calls.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/text.h"

#define PROMPT "its calls return at once"
#define ONCE "each operation is answered exactly once"
#define LONGEST_CALL (2 * SECOND)
#define LONGEST_OPERATION (20 * SECOND)
#define ECHO_TIME (200 * MILLISECOND)

static struct caller the_caller;

/* Keeps the current rule. */
static void breach_of(struct trial *trial, const char *rule, const char *name, const char *what)
{
    size_t current = trial->findings->current;
    trial_rule(trial, rule);
    trial_judge(trial, VERDICT_BREACHED, "%s %s", name, what);
    trial->findings->current = current;
}

static void finished(const struct warmcell_host *host, warmcell_op op, int32_t status, const char *message,
                     const void *result)
{
    (void)host;
    struct caller *self = &the_caller;
    if (op < 1 || op > self->count) {
        breach_of(self->trial, ONCE, "host->finished()",
                  "was called with an operation that the core never gave");
        return;
    }
    struct call *call = &self->calls[op - 1];
    if (call->answers++) {
        breach_of(self->trial, ONCE, call->name, "was answered twice; a negative result is an answer too");
        return;
    }
    call->status = status;
    call->has_result = result;
    snprintf(call->message, sizeof call->message, "%s",
             text_is_empty(message) ? strerror(abs(status)) : message);
    if (status == 0 && result && call->capture)
        call->capture(self->context, result);
}

struct caller *caller_new(struct trial *trial, void *context)
{
    the_caller = (struct caller){.trial = trial, .context = context};
    if (uv_loop_init(&the_caller.loop) < 0)
        abort(); /* a new process has descriptors to spare */
    return &the_caller;
}

bool caller_attend(struct caller *self, struct instance *instance)
{
    struct error err;
    self->instance = instance;
    instance->host.finished = finished;
    trial_rule(self->trial, PROMPT);
    trial_rule(self->trial, ONCE);
    return make_folders(instance->state_dir, 0711, &err) == 0 || trial_skip(self->trial, "%s", err.text);
}

warmcell_op call_begin(struct caller *self, const char *name,
                       void (*capture)(void *context, const void *result))
{
    trial_doing(self->trial, "in %s, which must not block the loop", name);
    self->calls[self->count++] = (struct call){.name = name, .began = clock_now(), .capture = capture};
    return self->count;
}

void call_returned(struct caller *self, warmcell_op op, int32_t status)
{
    const struct call *call = &self->calls[op - 1];
    if (clock_now() - call->began > LONGEST_CALL)
        breach_of(self->trial, PROMPT, call->name,
                  "blocked the loop for seconds; give slow steps to host->work()");
    if (status != 0)
        finished(NULL, op, status, NULL, NULL);
}

static void do_nothing(void *argument)
{
    (void)argument;
}

static void turn_loop(struct caller *self, const char *after)
{
    const struct warmcell_host *host = &self->instance->host;
    trial_doing(self->trial, "in a callback after %s", after);
    warmcell_handle timer = host->timer(host, 50 * MILLISECOND, do_nothing, NULL);
    uv_run(&self->loop, UV_RUN_ONCE);
    host->cancel(host, timer);
}

const struct call *call_await(struct caller *self, warmcell_op op, int64_t timeout)
{
    const struct call *call = &self->calls[op - 1];
    timeout = self->ignored && timeout > LONGEST_CALL ? LONGEST_CALL : timeout;
    while (!call->answers && clock_now() - call->began < timeout)
        turn_loop(self, call->name);
    if (call->answers)
        return call;
    self->ignored = true;
    trial_judge(self->trial, VERDICT_BREACHED,
                "%s was not answered within %s; call host->finished() on every path", call->name,
                format_duration(timeout).text);
    return NULL;
}

bool call_succeeds(struct caller *self, warmcell_op op, const char *duty)
{
    const struct call *call = call_await(self, op, LONGEST_OPERATION);
    return call && (call->status == 0 ||
                    trial_breach(self->trial, "%s failed: %s; %s", call->name, call->message, duty));
}

void caller_settle(struct caller *self)
{
    for (int64_t began = clock_now();
         self->instance && (self->instance->working || clock_now() - began < ECHO_TIME);) {
        turn_loop(self, "its last operation");
        if (clock_now() - began > LONGEST_OPERATION) {
            breach_of(self->trial, ONCE, "host->work()", "was given something that never ends");
            _exit(EXIT_FAILURE);
        }
    }
}

void caller_free(struct caller *self)
{
    uv_run(&self->loop, UV_RUN_NOWAIT);
    uv_loop_close(&self->loop);
}
