/* What the files of the engine share. */
#pragma once

#include <assert.h>

#include "core/engine/engine.h"
#include "lib/base/memory.h"

static inline struct engine *event_begin(struct engine *engine, int64_t now)
{
    assert(!engine->busy && "an action called the engine");
    engine->busy = true;
    if (now > engine->now)
        engine->now = now;
    return engine;
}

static inline void event_end(struct engine **engine)
{
    (*engine)->busy = false;
}

/* The first line of every event. */
#define EVENT(subject, time) \
    __attribute__((cleanup(event_end), unused)) struct engine *event = event_begin(subject, time)

static inline int64_t time_after(int64_t time, int64_t delay)
{
    return delay >= NEVER - time ? NEVER : time + delay;
}

/* state.c: the state operator. Nothing else changes a sandbox's state. */
void state_begin(struct pool *pool, struct sandbox *sandbox, enum sandbox_state first);
void state_move(struct sandbox *sandbox, enum sandbox_state next);

/* pool.c */
/* Brings the pool to what its claims and its target ask for. Every event that changes a pool ends with it. */
void pool_settle(struct pool *pool);
PRINTF(2, 3) void pool_report(struct pool *pool, const char *format, ...);
void sandbox_destroy(struct sandbox *sandbox);

/* claims.c */
/* Takes the oldest claim out of the queue. */
struct claim *queue_take(struct pool *pool);
/* Its sandbox did not bind: it waits again, in its old place. */
void claim_retry(struct claim *claim);
/* Also destroys its sandbox. */
void claim_end(struct claim *claim, enum outcome outcome);

/* estimate.c */
void estimate_start(struct pool *pool);
void estimate_note_claim(struct pool *pool);
void estimate_note_ready(struct pool *pool, int64_t lead_time);
void estimate_clear(struct pool *pool);
