/* The engine decides what happens to sandboxes and claims. It does no I/O and reads no clock: events come in
 * with their time, and actions go out. A manager drives it from its loop, and a simulation from a trace.
 *
 * The driver owns every struct here, usually inside one of its own. It may read their fields, and writes only
 * those that are marked as its own. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <warmcell/estimator.h>

#include "core/engine/timers.h"
#include "lib/base/clock.h"

enum {
    MAX_WAITING_CLAIMS = 10000
};

enum sandbox_state {
    SANDBOX_PROVISIONING,
    SANDBOX_READY,
    SANDBOX_BINDING,
    SANDBOX_LEASED,
    SANDBOX_DESTROYING,
    SANDBOX_GONE,
};

/* Why a claim was refused, or how it or its lease ended. */
enum outcome {
    OUTCOME_ACCEPTED,
    OUTCOME_KEY_IN_USE,
    OUTCOME_STALE_ATTEMPT,
    OUTCOME_QUEUE_FULL,
    OUTCOME_TIMED_OUT,
    OUTCOME_POOL_FAILED, /* see the pool's last error */
    OUTCOME_CANCELLED,
    OUTCOME_REPLACED,
    OUTCOME_RELEASED,
    OUTCOME_EXPIRED,
    OUTCOME_LOST,
    OUTCOME_STOPPED,
};

struct sandbox {
    struct pool *pool;
    enum sandbox_state state;
    bool orphan;
    bool untimed; /* the driver's: it did not start in the usual way, so it has no lead time to report */
    int64_t created_at;
    int64_t ready_at;
    struct claim *claim; /* while it is binding or leased */
    struct timer timer;
    TAILQ_ENTRY(sandbox) link;
};

/* A claim, and then the lease that it becomes. */
struct claim {
    /* The driver's, set before engine_claim(). It puts the caller's identity into `key` and `request`. */
    const char *key;     /* may be NULL */
    const char *request; /* may be NULL */
    uint32_t attempt;
    bool replace;
    bool unconfirmed; /* its lease gives way to any claim with its key; the driver clears this */
    int64_t deadline; /* for waiting; may be NEVER */
    int64_t ttl;      /* may be NEVER */

    struct pool *pool;
    uint64_t arrival;
    unsigned failed_binds;
    int64_t expires_at;
    struct sandbox *sandbox; /* NULL while it waits */
    struct timer timer;
    TAILQ_ENTRY(claim) link;
};

struct pool_limits {
    uint32_t min;
    uint32_t max; /* these three may be WARMCELL_NO_LIMIT */
    uint32_t capacity;
    uint32_t max_starting;
    double hit_goal;
    int64_t start_timeout; /* may be NEVER */
    bool fail_fast;        /* a failed start ends the claims that wait, where they would wait for another */
    bool endless_queue;    /* MAX_WAITING_CLAIMS does not apply */
};

struct samples {
    int64_t *values;
    uint32_t count;
    uint32_t capacity;
};

struct pool {
    struct engine *engine;
    struct pool_limits limits;
    bool open;
    uint32_t target;
    uint32_t discard_above;

    TAILQ_HEAD(sandbox_list, sandbox) sandboxes[SANDBOX_GONE]; /* by state, oldest first */
    uint32_t count[SANDBOX_GONE];
    TAILQ_HEAD(, claim) queue;
    uint32_t waiting;

    struct {
        uint64_t claims, hits, created, destroyed, discarded, failed, estimator_errors;
    } total;
    char last_error[1024];
    int64_t last_error_at;

    unsigned failures; /* in a row */
    int64_t failed_at;
    bool starts_fail;
    struct timer back_off;

    struct {
        bool running;
        bool failing;
        bool outdated;                          /* the limits have changed since the observation */
        uint32_t woken_by;                      /* WARMCELL_WAKE_* that happened since the observation */
        struct samples claim_times, lead_times; /* since the observation */
        struct samples seen_claims, seen_leads, seen_ages; /* what the observation points to */
        struct warmcell_observation observation;
        struct warmcell_decision decision; /* the last good one */
        struct timer timer;
    } estimate;
    TAILQ_ENTRY(pool) link;
};

/* An action only starts something. It must not call the engine; its answer comes later, as an event. */
struct engine_actions {
    /* Returns a zeroed sandbox. Answer with engine_ready() or engine_failed(). */
    struct sandbox *(*create)(struct pool *pool);
    /* Answer with engine_bound() or engine_failed(). A claim whose sandbox fails is bound again. */
    void (*bind)(struct sandbox *sandbox, struct claim *claim);
    /* The claim is a lease now. */
    void (*grant)(struct claim *claim);
    /* The claim, or its lease, is over, and is the driver's to free. */
    void (*end)(struct claim *claim, enum outcome outcome);
    /* It overrides any action on the sandbox that is unanswered. Answer with engine_gone(). */
    void (*destroy)(struct sandbox *sandbox);
    /* Answer with engine_decided(). Until then, the observation and its arrays do not change. */
    void (*estimate)(struct pool *pool, const struct warmcell_observation *observation);
    /* The pool has a new last error. */
    void (*problem)(struct pool *pool);
};

struct engine {
    const struct engine_actions *actions;
    int64_t now;
    int64_t utc_at_zero;
    bool busy;
    bool stopping;
    uint64_t arrivals;
    void *keys;
    void *requests;
    struct timers timers;
    TAILQ_HEAD(, pool) pools;
};

void engine_init(struct engine *engine, const struct engine_actions *actions, int64_t utc_at_zero);
void engine_clear(struct engine *engine);
/* The pool takes claims at once, but starts nothing until it is opened. */
void engine_add_pool(struct engine *engine, struct pool *pool, struct pool_limits limits);
/* One that is shut, and has no sandbox and no claim. */
void engine_remove_pool(struct pool *pool);

/* Events. `now` never goes back. */

void engine_open(struct pool *pool, int64_t now);
/* Destroys the sandboxes that no claim has, and starts none until it is opened again. Claims wait. */
void engine_shut(struct pool *pool, int64_t now);
void engine_resize(struct pool *pool, struct pool_limits limits, int64_t now);
/* Takes back a lease that an earlier manager granted. `sandbox` is zeroed. It gets no action `grant`, and
 * replaces any lease with its key. */
void engine_adopt(struct pool *pool, struct sandbox *sandbox, struct claim *lease, int64_t expires_at,
                  int64_t now);
/* Destroys what an earlier manager left behind. `sandbox` is zeroed. */
void engine_orphan(struct pool *pool, struct sandbox *sandbox, int64_t now);
void engine_problem(struct pool *pool, const char *message, int64_t now);

void engine_ready(struct sandbox *sandbox, int64_t now);
void engine_bound(struct sandbox *sandbox, int64_t now);
/* It did not start, did not bind, or died. Ignored for a sandbox that is being destroyed. */
void engine_failed(struct sandbox *sandbox, const char *message, int64_t now);
/* The sandbox is the driver's to free. */
void engine_gone(struct sandbox *sandbox, int64_t now);

/* A claim that is not OUTCOME_ACCEPTED has changed nothing, and gets no action. */
enum outcome engine_claim(struct pool *pool, struct claim *claim, int64_t now);
/* How many claims of this pool a new one would take the place of. */
unsigned engine_count_displaced(const struct pool *pool, const struct claim *claim);
/* Withdraws a claim or ends a lease. */
void engine_end(struct claim *claim, enum outcome outcome, int64_t now);
void engine_renew(struct claim *lease, int64_t ttl, bool never_shorten, int64_t now);

/* What an estimator's decision must hold before the call. */
struct warmcell_decision engine_blank_decision(const struct warmcell_observation *observation);
/* Another estimator decides from now on. No answer of the one before may follow. */
void engine_new_estimator(struct pool *pool, int64_t now);
/* `failure` is NULL, or why there is no decision. */
void engine_decided(struct pool *pool, const struct warmcell_decision *decision, const char *failure,
                    int64_t now);

/* Call engine_tick() when engine_next_deadline(), which may be NEVER, has come. */
int64_t engine_next_deadline(const struct engine *engine);
void engine_tick(struct engine *engine, int64_t now);

/* Ends every claim, destroys every sandbox, and accepts no more. */
void engine_stop(struct engine *engine, int64_t now);
/* The same, but leases go on. Those that are in force at engine_clear() get no action. */
void engine_stop_but_for_leases(struct engine *engine, int64_t now);
/* Sandboxes in any state but gone. */
uint32_t pool_size(const struct pool *pool);
