#include "programs/manager/outputs/meters.h"

#include <string.h>

#include "lib/base/clock.h"

const struct refusal_kind refusal_kinds[REFUSALS] = {
    [REFUSAL_INVALID] = {"invalid", RPC_INVALID_ARGUMENT},
    [REFUSAL_DENIED] = {"denied", RPC_PERMISSION_DENIED},
    [REFUSAL_LIMIT] = {"max-leases", RPC_RESOURCE_EXHAUSTED},
    [REFUSAL_NOT_PERMITTED] = {"not-permitted", RPC_FAILED_PRECONDITION},
    [REFUSAL_KEY_IN_USE] = {"key-in-use", RPC_ALREADY_EXISTS},
    [REFUSAL_STALE_ATTEMPT] = {"stale-attempt", RPC_ALREADY_EXISTS},
    [REFUSAL_QUEUE_FULL] = {"queue-full", RPC_RESOURCE_EXHAUSTED},
    [REFUSAL_TIMED_OUT] = {"timed-out", RPC_DEADLINE_EXCEEDED},
    [REFUSAL_POOL_FAILED] = {"pool-failed", RPC_ABORTED},
    [REFUSAL_CANCELLED] = {"cancelled", RPC_CANCELLED},
    [REFUSAL_REPLACED] = {"replaced", RPC_ABORTED},
    [REFUSAL_STORE] = {"store-failed", RPC_RESOURCE_EXHAUSTED},
    [REFUSAL_REMOVED] = {"pool-removed", RPC_NOT_FOUND},
    [REFUSAL_DRAINING] = {"draining", RPC_UNAVAILABLE},
    [REFUSAL_STOPPING] = {"stopping", RPC_UNAVAILABLE},
};

const char *const end_reasons[END_REASONS] = {"released",      "expired", "replaced", "died",
                                              "out-of-memory", "hung",    "stopped"};

/* The first is for the claims that did not wait at all. */
const int64_t bucket_bounds[BUCKETS] = {
    0,
    MILLISECOND,
    2 * MILLISECOND,
    3 * MILLISECOND,
    5 * MILLISECOND,
    10 * MILLISECOND,
    25 * MILLISECOND,
    50 * MILLISECOND,
    100 * MILLISECOND,
    250 * MILLISECOND,
    500 * MILLISECOND,
    SECOND,
    2500 * MILLISECOND,
    5 * SECOND,
    10 * SECOND,
    30 * SECOND,
    MINUTE,
    3 * MINUTE,
};

void histogram_add(struct histogram *histogram, int64_t duration)
{
    size_t bucket = 0;
    while (bucket < BUCKETS && duration > bucket_bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += duration;
}

void meters_count_end(struct meters *meters, const char *reason)
{
    for (size_t i = 0; i < END_REASONS; i++)
        meters->ends[i] += strcmp(end_reasons[i], reason) == 0;
}
