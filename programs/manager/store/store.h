/* The leases in force, and the configs that made them, in STATE_DIR/leases.db. A change that has returned
 * survives the manager's death. A private manager has no store, so each change accepts NULL. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

struct store;

struct stored_generation {
    const char *pool;
    int64_t number;
    int64_t config_digest;
    const char *config_path;
    const char *config_text;
};

/* Times are since the Unix epoch. */
struct stored_lease {
    const char *id;
    const char *pool;
    int64_t generation;
    const char *isolation;
    const char *owner;
    const char *key_agent; /* both may be NULL */
    const char *key_id;
    const char *request_hash;
    int64_t attempt;
    const char *token_hash;
    const char *allow;     /* with ", " between rules */
    int64_t allow_applied; /* 0 while the policy may still have the rules from before */
    int64_t arrived_at;
    int64_t granted_at;
    int64_t expires_at; /* the same as `granted_at` until its client has confirmed it */
    int64_t wait;
    int64_t lead_time;
};

/* NULL on failure. */
struct store *store_open(const char *folder, struct error *err);
void store_close(struct store *store);

/* Each gets its rows oldest first. The strings end with the call. */
struct store_reader {
    int (*generation)(void *context, const struct stored_generation *row, struct error *err);
    int (*lease)(void *context, const struct stored_lease *row, struct error *err);
};
int store_read(struct store *store, const struct store_reader *reader, void *context, struct error *err);

int store_add_generation(struct store *store, const struct stored_generation *row, struct error *err);
int store_remove_generation(struct store *store, const char *pool, int64_t number, struct error *err);

int store_add_lease(struct store *store, const struct stored_lease *row, struct error *err);
int store_set_expiry(struct store *store, const char *id, int64_t expires_at, struct error *err);
int store_set_allow(struct store *store, const char *id, const char *allow, bool applied, struct error *err);
int store_remove_lease(struct store *store, const char *id, struct error *err);

/* Changes that failed. */
uint64_t store_failures(const struct store *store);
