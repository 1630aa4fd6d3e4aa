/* The trace that the `record` setting names, with a row for each claim. docs/simulation.md has the format. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"

/* Every row names its format, so that it can still be read after files were joined, cut or sorted. */
#define RECORD_FORMAT "1"

struct lease;
struct recorder;

/* What is known of a claim until its row is written. Times are the engine's. */
struct claim_record {
    int64_t arrived_at;
    bool granted;
    int64_t granted_at;
    int64_t wait;
    int64_t lead_time;
};

/* Refuses a file that holds anything but a recording. NULL on failure. */
struct recorder *recorder_open(const char *path, struct error *err);
/* Waits until every row is written. Accepts NULL. */
void recorder_close(struct recorder *self);

/* The record of a claim that gets its sandbox now. */
struct claim_record record_granted(const struct lease *lease);
/* It does not wait for the disk. `outcome` is an enum outcome. */
void record_end(struct lease *lease, int outcome);

/* [any thread] Shows `each` the rows of one pool that are near the end of the file, and passes over any that
 * it cannot read. `lead_time` is -1 for a claim that got no sandbox. */
int record_read(const char *path, const char *pool,
                void (*each)(void *context, int64_t utc, int64_t lead_time), void *context,
                struct error *err);
