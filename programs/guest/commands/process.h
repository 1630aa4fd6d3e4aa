/* One running command, from its start to its exit and its commit, whoever is listening to it. */
#pragma once

#include "programs/guest/guest.h"

struct process;

/* How it ended: with an exit, or with a status that is not RPC_OK when it could not be run. */
struct ending {
    PROTO(Exit) exit;
    struct rpc_status status;
};

/* None runs inside a function below, but `written` may inside process_write(). */
struct process_events {
    void (*output)(void *context, bool is_stderr, void *data, size_t size);
    void (*written)(void *context);
    /* The last. The process is then gone. */
    void (*ended)(void *context, const struct ending *ending);
};

/* NULL after it has failed the call. */
struct process *process_start(struct guest *guest, struct rpc_call *call, const PROTO(Command) * command,
                              bool may_commit, const struct process_events *events, void *context);
uint64_t process_sequence(const struct process *process);
/* Among those that are running, or NULL. */
struct process *process_find(const struct guest *guest, uint64_t sequence);

/* While its output is paused, the pipes fill and then hold the command up. */
void process_pause(struct process *process, bool paused);
bool process_has_stdin(const struct process *process);
/* One at a time, and only while it has stdin. It borrows `data` until `written` or `ended`. */
void process_write(struct process *process, const void *data, size_t size);
void process_close_stdin(struct process *process);

/* Kills all that it started. */
void process_kill(struct process *process);
void process_signal(struct process *process, int number);
/* False when it has no terminal. */
bool process_resize(struct process *process, const PROTO(Terminal) * size);
