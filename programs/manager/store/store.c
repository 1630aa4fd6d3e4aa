#include "programs/manager/store/store.h"

#include "lib/base/path.h"
#include "programs/manager/store/checkpoint.h"
#include "programs/manager/store/file.h"

#define GENERATION_COLUMNS "pool, number, recipe, config_path, config_text"
#define LEASE_COLUMNS \
    "id, pool, generation, isolation, owner, key_agent, key_id, request_sha256, attempt, token_sha256, " \
    "allow, allow_applied, arrived_at, granted_at, expires_at, wait, lead_time"

enum query {
    READ_GENERATIONS,
    ADD_GENERATION,
    REMOVE_GENERATION,
    READ_LEASES,
    ADD_LEASE,
    SET_EXPIRY,
    SET_ALLOW,
    REMOVE_LEASE,
    QUERIES,
};

static const char *const queries[QUERIES] = {
    [READ_GENERATIONS] = "SELECT " GENERATION_COLUMNS " FROM generations ORDER BY rowid",
    [ADD_GENERATION] = "INSERT OR REPLACE INTO generations (" GENERATION_COLUMNS ") VALUES (?, ?, ?, ?, ?)",
    [REMOVE_GENERATION] = "DELETE FROM generations WHERE pool = ? AND number = ?",
    [READ_LEASES] = "SELECT " LEASE_COLUMNS " FROM leases ORDER BY granted_at",
    [ADD_LEASE] =
        "INSERT INTO leases (" LEASE_COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    [SET_EXPIRY] = "UPDATE leases SET expires_at = ?2 WHERE id = ?1",
    [SET_ALLOW] = "UPDATE leases SET allow = ?2, allow_applied = ?3 WHERE id = ?1",
    [REMOVE_LEASE] = "DELETE FROM leases WHERE id = ?",
};

struct store {
    char *path;
    sqlite3 *database;
    sqlite3_stmt *statements[QUERIES];
    struct checkpointer *checkpointer;
    uint64_t failures;
};

/* Where a column's value is: one of the two is set. A list of them ends with neither. */
struct field {
    const char **text;
    int64_t *number;
};

#define TEXT(place) \
    { \
        .text = &(place) \
    }
#define NUMBER(place) \
    { \
        .number = &(place) \
    }
#define FIELDS(...) ((const struct field[]){__VA_ARGS__, {0}})

#define GENERATION_FIELDS(row) \
    FIELDS(TEXT((row).pool), NUMBER((row).number), NUMBER((row).config_digest), TEXT((row).config_path), \
           TEXT((row).config_text))
#define LEASE_FIELDS(row) \
    FIELDS(TEXT((row).id), TEXT((row).pool), NUMBER((row).generation), TEXT((row).isolation), \
           TEXT((row).owner), TEXT((row).key_agent), TEXT((row).key_id), TEXT((row).request_hash), \
           NUMBER((row).attempt), TEXT((row).token_hash), TEXT((row).allow), NUMBER((row).allow_applied), \
           NUMBER((row).arrived_at), NUMBER((row).granted_at), NUMBER((row).expires_at), NUMBER((row).wait), \
           NUMBER((row).lead_time))

static int refuse(const struct store *store, const char *action, struct error *err)
{
    return error_set(err, sqlite3_errcode(store->database) == SQLITE_FULL ? ENOSPC : EIO,
                     "cannot %s the lease store %s: %s", action, store->path,
                     sqlite3_errmsg(store->database));
}

static int connect_to_file(struct store *store, struct error *err)
{
    if (store_file_prepare(store->path, err) < 0 || !(store->database = store_file_connect(store->path, err)))
        return error_result(err);
    /* Until it is known to be whole, not even closing it may write. */
    sqlite3_db_config(store->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    for (size_t i = 0; i < QUERIES; i++)
        if (sqlite3_prepare_v3(store->database, queries[i], -1, SQLITE_PREPARE_PERSISTENT,
                               &store->statements[i], NULL) != SQLITE_OK)
            return refuse(store, "read", err);
    store->checkpointer = checkpointer_start(store->database, store->path, err);
    return store->checkpointer ? 0 : error_result(err);
}

struct store *store_open(const char *folder, struct error *err)
{
    struct store *store = xcalloc(1, sizeof *store);
    store->path = path_join(folder, "leases.db");
    if (connect_to_file(store, err) < 0)
        store_close(TAKE(store));
    return store;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    checkpointer_stop(store->checkpointer);
    for (size_t i = 0; i < QUERIES; i++)
        sqlite3_finalize(store->statements[i]);
    sqlite3_close(store->database);
    free(store->path);
    free(store);
}

/* 1 with a row, and 0 after the last. */
static int next_row(const struct store *store, enum query query, const struct field *fields,
                    struct error *err)
{
    sqlite3_stmt *statement = store->statements[query];
    int status = sqlite3_step(statement);
    if (status != SQLITE_ROW)
        return status == SQLITE_DONE ? 0 : refuse(store, "read", err);
    for (int i = 0; fields[i].text || fields[i].number; i++)
        if (fields[i].text)
            *fields[i].text = (const char *)sqlite3_column_text(statement, i);
        else
            *fields[i].number = sqlite3_column_int64(statement, i);
    return 1;
}

static int refuse_row(const struct store *store, struct error *err)
{
    return error_wrap(err, "the lease store %s is damaged, and nothing was changed", store->path);
}

int store_read(struct store *store, const struct store_reader *reader, void *context, struct error *err)
{
    struct stored_generation generation = {0};
    struct stored_lease lease = {0};
    int status = 0;
    while ((status = next_row(store, READ_GENERATIONS, GENERATION_FIELDS(generation), err)) > 0)
        if (reader->generation(context, &generation, err) < 0)
            return refuse_row(store, err);
    if (status < 0)
        return status;
    while ((status = next_row(store, READ_LEASES, LEASE_FIELDS(lease), err)) > 0)
        if (reader->lease(context, &lease, err) < 0)
            return refuse_row(store, err);
    sqlite3_db_config(store->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, status < 0, NULL);
    return status;
}

static int change(struct store *store, enum query query, const struct field *fields, struct error *err)
{
    if (!store)
        return 0;
    sqlite3_stmt *statement = store->statements[query];
    for (int i = 0; fields[i].text || fields[i].number; i++)
        if (fields[i].text)
            sqlite3_bind_text(statement, i + 1, *fields[i].text, -1, SQLITE_STATIC);
        else
            sqlite3_bind_int64(statement, i + 1, *fields[i].number);

    int status = sqlite3_step(statement);
    if (status == SQLITE_FULL) { /* the log can begin again in the room that it has */
        sqlite3_reset(statement);
        sqlite3_wal_checkpoint_v2(store->database, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
        status = sqlite3_step(statement);
    }
    int result = status == SQLITE_DONE ? 0 : refuse(store, "write", err);
    store->failures += result < 0;
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return result;
}

int store_add_generation(struct store *store, const struct stored_generation *row, struct error *err)
{
    struct stored_generation values = *row;
    return change(store, ADD_GENERATION, GENERATION_FIELDS(values), err);
}

int store_remove_generation(struct store *store, const char *pool, int64_t number, struct error *err)
{
    return change(store, REMOVE_GENERATION, FIELDS(TEXT(pool), NUMBER(number)), err);
}

int store_add_lease(struct store *store, const struct stored_lease *row, struct error *err)
{
    struct stored_lease values = *row;
    return change(store, ADD_LEASE, LEASE_FIELDS(values), err);
}

int store_set_expiry(struct store *store, const char *id, int64_t expires_at, struct error *err)
{
    return change(store, SET_EXPIRY, FIELDS(TEXT(id), NUMBER(expires_at)), err);
}

int store_set_allow(struct store *store, const char *id, const char *allow, bool applied, struct error *err)
{
    int64_t flag = applied;
    return change(store, SET_ALLOW, FIELDS(TEXT(id), TEXT(allow), NUMBER(flag)), err);
}

int store_remove_lease(struct store *store, const char *id, struct error *err)
{
    return change(store, REMOVE_LEASE, FIELDS(TEXT(id)), err);
}

uint64_t store_failures(const struct store *store)
{
    return store ? store->failures : 0;
}
