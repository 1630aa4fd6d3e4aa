/* What is counted for each pool, beside the engine's own totals. */
#pragma once

#include <stdint.h>

#include "lib/rpc/methods.h"

/* Why a claim got no sandbox. */
enum refusal {
    REFUSAL_INVALID,
    REFUSAL_DENIED,
    REFUSAL_LIMIT,
    REFUSAL_NOT_PERMITTED,
    REFUSAL_KEY_IN_USE,
    REFUSAL_STALE_ATTEMPT,
    REFUSAL_QUEUE_FULL,
    REFUSAL_TIMED_OUT,
    REFUSAL_POOL_FAILED,
    REFUSAL_CANCELLED,
    REFUSAL_REPLACED,
    REFUSAL_STORE,
    REFUSAL_REMOVED,
    REFUSAL_DRAINING,
    REFUSAL_STOPPING,
    REFUSALS,
};

struct refusal_kind {
    const char *name;
    enum rpc_code code;
};

enum {
    BUCKETS = 18,
    END_REASONS = 7,
};

extern const struct refusal_kind refusal_kinds[REFUSALS];
extern const char *const end_reasons[END_REASONS];
extern const int64_t bucket_bounds[BUCKETS];

/* Of durations. */
struct histogram {
    uint64_t counts[BUCKETS + 1]; /* each for its own range; the last is past every bound */
    int64_t sum;
};

struct meters {
    struct histogram claims;
    struct histogram waits;
    struct histogram starts;
    uint64_t refusals[REFUSALS];
    uint64_t ends[END_REASONS];
    uint64_t denials;
};

void histogram_add(struct histogram *histogram, int64_t duration);
void meters_count_end(struct meters *meters, const char *reason);
