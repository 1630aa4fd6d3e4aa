/* Writes each claim to the trace that the `record` setting names. docs/simulation.md has the format. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct lease;
struct managed_pool;
struct manager;
struct recorder;

/* What is known of a claim until its row is written. All zero is a claim that is not recorded. */
struct claim_record {
    const char *pool;
    int64_t arrived_at;
    bool granted;
    int64_t granted_at;
    int64_t wait;
    int64_t lead_time;
};

/* Does nothing for a config without `record`. Refuses a file that holds anything but a recording. */
int recorder_open(struct manager *manager, struct error *err);
/* Waits until every row is written. Call it once all claims and leases have ended. */
void recorder_close(struct manager *manager);

/* None of these waits for the disk. */
void record_arrival(struct lease *lease, const struct managed_pool *pool, int64_t now);
void record_grant(struct lease *lease);
/* `outcome` is an enum outcome. */
void record_end(struct lease *lease, int outcome);
