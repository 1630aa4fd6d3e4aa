#include "programs/manager/store/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/files.h"

/* Two fields of the file's header. A later format adds a migration from each earlier one. */
#define APPLICATION "2003002732" /* "wcel" */
#define FORMAT "1"

enum {
    APPLICATION_OFFSET = 68,
    BUSY_TIMEOUT_MS = 5000,
};

/* Times are microseconds since the Unix epoch, and durations microseconds. */
static const char schema[] =
    "PRAGMA application_id = " APPLICATION ";"
    "PRAGMA user_version = " FORMAT ";"
    "CREATE TABLE generations ("
    "  pool TEXT NOT NULL, number INTEGER NOT NULL, recipe INTEGER NOT NULL,"
    "  config_path TEXT NOT NULL, config_text TEXT NOT NULL,"
    "  UNIQUE (pool, number)) STRICT;"
    "CREATE TABLE leases ("
    "  id TEXT PRIMARY KEY, pool TEXT NOT NULL, generation INTEGER NOT NULL, isolation TEXT NOT NULL,"
    "  owner TEXT NOT NULL, key_agent TEXT, key_id TEXT,"
    "  request_sha256 TEXT NOT NULL, attempt INTEGER NOT NULL, token_sha256 TEXT NOT NULL,"
    "  allow TEXT NOT NULL, allow_applied INTEGER NOT NULL,"
    "  arrived_at INTEGER NOT NULL, granted_at INTEGER NOT NULL, expires_at INTEGER NOT NULL,"
    "  wait INTEGER NOT NULL, lead_time INTEGER NOT NULL,"
    "  FOREIGN KEY (pool, generation) REFERENCES generations (pool, number) ON DELETE CASCADE"
    ") STRICT, WITHOUT ROWID;";

static void close_database(sqlite3 **database)
{
    sqlite3_close(*database);
}
#define autodatabase __attribute__((cleanup(close_database)))

static void remove_logs(const char *path)
{
    static const char *const suffixes[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        autofree char *log = xformat("%s%s", path, suffixes[i]);
        unlink(log);
    }
}

/* Under another name first, so that a file of this name that is empty or cut short is known to be damaged. */
static int create(const char *path, struct error *err)
{
    autofree char *draft = xformat("%s.new", path);
    remove_logs(path);
    remove_logs(draft);
    if (replace_file(draft, "", 0, 0600, err) < 0)
        return error_result(err);
    autofree char *script = xformat("BEGIN; %s COMMIT; PRAGMA journal_mode = WAL;", schema);
    sqlite3 *database = NULL;
    bool made = sqlite3_open(draft, &database) == SQLITE_OK &&
                sqlite3_exec(database, script, NULL, NULL, NULL) == SQLITE_OK;
    if (!made)
        error_fill(err, EIO, "cannot make the lease store %s: %s", path, sqlite3_errmsg(database));
    sqlite3_close(database);
    if (!made)
        return error_result(err);
    return rename(draft, path) < 0 ? error_errno(err, "cannot make the lease store %s", path) : 0;
}

static int keep_first(void *answer, int count, char **values, char **names)
{
    (void)names;
    if (count && values[0] && !*(char **)answer)
        *(char **)answer = xstrdup(values[0]);
    return 0;
}

/* The first value of the first row, "" with no row, or the failure. */
static char *ask(sqlite3 *database, const char *query)
{
    autofree char *answer = NULL;
    if (sqlite3_exec(database, query, keep_first, &answer, NULL) != SQLITE_OK)
        return xstrdup(sqlite3_errmsg(database));
    return answer ? TAKE(answer) : xstrdup("");
}

/* With no log beside it, SQLite need not make one only to read. */
static int open_to_read(const char *path, sqlite3 **database)
{
    autofree char *log = xformat("%s-wal", path);
    if (access(log, F_OK) == 0)
        return sqlite3_open_v2(path, database, SQLITE_OPEN_READONLY, NULL);
    autofree char *uri = xcalloc(3 * strlen(path) + sizeof "file:?immutable=1", 1);
    char *end = stpcpy(uri, "file:");
    for (const char *at = path; *at; at++)
        end += sprintf(end, *at == '/' ? "%c" : "%%%02x", (unsigned char)*at);
    stpcpy(end, "?immutable=1");
    return sqlite3_open_v2(uri, database, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);
}

static int refuse_damaged(const char *path, const char *how, struct error *err)
{
    return error_set(
        err, EBADMSG,
        "the lease store %s is damaged (%.200s), and nothing was changed; restore it, or move it "
        "away to start with no leases, which destroys their sandboxes",
        path, how);
}

/* The header is read here as well, since SQLite would take it from the log and overlook the file's own. */
static int check(const char *path, const unsigned char *header, struct error *err)
{
    if (memcmp(header, "SQLite format 3", 16) != 0 || memcmp(header + APPLICATION_OFFSET, "wcel", 4) != 0)
        return refuse_damaged(path, "it does not start as one does", err);
    autodatabase sqlite3 *database = NULL;
    if (open_to_read(path, &database) != SQLITE_OK)
        return error_set(err, EIO, "cannot open the lease store %s: %s", path, sqlite3_errmsg(database));

    autofree char *format = ask(database, "PRAGMA user_version");
    if (strtol(format, NULL, 10) > strtol(FORMAT, NULL, 10))
        return error_set(err, EPROTO,
                         "the lease store %s has format %s, from a newer warmcell, and this one reads "
                         "format " FORMAT "; nothing was changed, so run the newer version",
                         path, format);
    if (strcmp(format, FORMAT) != 0)
        return refuse_damaged(path, sqlite3_errcode(database) ? format : "it has no format version", err);
    autofree char *verdict = ask(database, "PRAGMA integrity_check(1)");
    if (strcmp(verdict, "ok") != 0)
        return refuse_damaged(path, verdict, err);
    autofree char *stray = ask(database, "SELECT 'lease ' || id || ' has no config' FROM leases WHERE "
                                         "(pool, generation) NOT IN (SELECT pool, number FROM generations)");
    return stray[0] ? refuse_damaged(path, stray, err) : 0;
}

int store_file_prepare(const char *path, struct error *err)
{
    unsigned char header[100] = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && errno == ENOENT)
        return create(path, err);
    ssize_t length = fd < 0 ? -1 : read(fd, header, sizeof header);
    close_at(&fd); /* now, since any close drops the locks that SQLite has on the file */
    return length < 0 ? error_errno(err, "cannot read the lease store %s", path) : check(path, header, err);
}

sqlite3 *store_file_connect(const char *path, struct error *err)
{
    static const char settings[] = "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
                                   "PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY;"
                                   "SELECT count(*) FROM generations;"; /* opens the log */
    autodatabase sqlite3 *database = NULL;
    if (sqlite3_open_v2(path, &database, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK &&
        sqlite3_busy_timeout(database, BUSY_TIMEOUT_MS) == SQLITE_OK &&
        sqlite3_exec(database, settings, NULL, NULL, NULL) == SQLITE_OK)
        return TAKE(database);
    error_fill(err, EIO, "cannot open the lease store %s: %s", path, sqlite3_errmsg(database));
    return NULL;
}

int store_file_touch(sqlite3 *database)
{
    return sqlite3_exec(database, "PRAGMA user_version = " FORMAT, NULL, NULL, NULL);
}
