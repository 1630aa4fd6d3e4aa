/* An estimator sizes a warm pool: an observation in, a decision out, and no other input. That is what lets a
 * simulation predict production. Times count from a time 0 of the core's choice, so the first may be
 * any, even negative; they never go back. */
#ifndef WARMCELL_ESTIMATOR_H
#define WARMCELL_ESTIMATOR_H

#include "host.h"

#ifdef __cplusplus
extern "C" {
#endif

#define WARMCELL_NEVER INT64_MAX
#define WARMCELL_UNKNOWN_TIME INT64_MIN
#define WARMCELL_NO_LIMIT UINT32_MAX

struct warmcell_observation {
    uint32_t size;
    uint32_t applied_target; /* the last target, after the pool's bounds */
    int64_t now;
    int64_t utc_at_zero; /* time 0 since the Unix epoch, or WARMCELL_UNKNOWN_TIME */

    uint32_t ready;
    uint32_t provisioning;
    uint32_t waiting;
    uint32_t leased; /* with those that are being handed over */

    uint64_t total_claims;
    uint64_t total_hits; /* claims that found a ready sandbox */
    uint64_t total_created;
    uint64_t total_destroyed;
    uint64_t total_discarded; /* ready sandboxes above the discard level */
    uint64_t total_failed;    /* starts */

    double hit_goal;
    uint32_t min;
    uint32_t max;          /* these three may be WARMCELL_NO_LIMIT */
    uint32_t max_starting; /* starts in flight */
    uint32_t capacity;

    /* Oldest first. An estimator that lets over a million pile up gets only the first of them. The first
     * observation may bring claims and starts of long ago, and the totals need not count those. */
    const int64_t *claim_times; /* since the last call */
    const int64_t *lead_times;  /* how long each start took that finished since the last call */
    const int64_t *start_ages;  /* of the starts in flight */
    uint32_t claim_count;
    uint32_t lead_time_count;
    uint32_t start_age_count;
    uint32_t reserved;
};

/* Events that bring the next call forward, so that a quiet pool needs no ticks. */
enum {
    WARMCELL_WAKE_ON_CLAIM = 1,
    WARMCELL_WAKE_ON_READY = 2
};

enum {
    WARMCELL_MAX_NUMBERS = 16
};

#define WARMCELL_NUMBER_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

/* A value for `status` and for plots. One with a bad name, or that is not finite, is left out. */
struct warmcell_number {
    char name[32]; /* of WARMCELL_NUMBER_NAME_CHARACTERS */
    double value;
};

/* The core fills it in before each call: the applied target, no discards, no next call, no numbers. */
struct warmcell_decision {
    uint32_t size;
    uint32_t wake_on;
    double target;        /* for ready + provisioning - waiting; rounded up, then held to the pool's bounds */
    double discard_above; /* ready sandboxes above this go, oldest first; below `target` counts as `target` */
    int64_t next_call;    /* a time, or WARMCELL_NEVER; the core waits at least a millisecond for it */
    uint32_t number_count;
    uint32_t reserved;
    struct warmcell_number numbers[WARMCELL_MAX_NUMBERS];
};

struct warmcell_estimator {
    struct warmcell_calls common;

    /* [a thread of the instance's own] Required. Called when its pool opens, which may find claims there
     * already, then when it asks, and never twice at once. It may block: claims go on, under the last target.
     * After a failure, or an answer that is not a number, the last target stays too; the core counts it, and
     * calls again in a second. SIGPIPE is ignored. */
    int32_t (*decide)(void *self, const struct warmcell_observation *observation,
                      struct warmcell_decision *decision, struct warmcell_message *failure);
};

#ifdef __cplusplus
}
#endif
#endif
