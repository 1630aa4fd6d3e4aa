/* Calls to an allocator or a policy that finish later, with the loop that they need. */
#pragma once

#include "programs/plugin-check/trial.h"

enum {
    MOST_CALLS = 32
};

struct call {
    const char *name;
    int64_t began;
    unsigned answers;
    int32_t status;
    char message[512];
    bool has_result;
    /* Copies what it needs of a result that is not NULL. May be NULL. */
    void (*capture)(void *context, const void *result);
};

struct caller {
    struct trial *trial;
    uv_loop_t loop;
    struct instance *instance;
    void *context;
    struct call calls[MOST_CALLS];
    warmcell_op count;
    bool ignored; /* an operation was never answered, so the others get little time */
};

/* There is one to a process, since the host's finished() has no room for a context. */
NEVER_NULL struct caller *caller_new(struct trial *trial, void *context);
/* Takes over the instance's answers, and makes its state folder. */
bool caller_attend(struct caller *caller, struct instance *instance);
/* Lets the instance's work end, and judges what can only be told then. */
void caller_settle(struct caller *caller);
void caller_free(struct caller *caller);

/* These two go around the call to the plugin. */
warmcell_op call_begin(struct caller *caller, const char *name,
                       void (*capture)(void *context, const void *result));
void call_returned(struct caller *caller, warmcell_op op, int32_t status);
/* Runs the loop until it is answered. NULL after a breach of the current rule, for one that never is. */
const struct call *call_await(struct caller *caller, warmcell_op op, int64_t timeout);
/* The same, and a failure is a breach too. `duty` says why it had to succeed. */
bool call_succeeds(struct caller *caller, warmcell_op op, const char *duty);
