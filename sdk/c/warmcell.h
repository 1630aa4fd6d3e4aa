/* libwarmcell: lease a sandbox from a manager, then run commands and move files in it directly.
 *
 * A function that can fail returns 0, or else a WARMCELL_ERROR_* code and fills in `error`, which may be
 * NULL. Times are microseconds. A list of strings ends with NULL, and NULL is an empty list. A struct that
 * starts with `size` may grow: set that to its sizeof, and leave zero whatever you do not need.
 *
 * A manager and a sandbox may be shared between threads. The library does not survive fork(): a child may
 * only exec. It aborts when memory runs out. */
#ifndef WARMCELL_H
#define WARMCELL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* More may come. */
enum {
    WARMCELL_ERROR_OTHER = 1,
    WARMCELL_ERROR_INVALID = 2,    /* the request is wrong, or cannot be granted */
    WARMCELL_ERROR_NO_MANAGER = 3, /* none can be reached */
    WARMCELL_ERROR_NOT_FOUND = 4,  /* no such pool or lease */
    WARMCELL_ERROR_EXISTS = 5,     /* the key has a live sandbox */
    WARMCELL_ERROR_DENIED = 6,
    WARMCELL_ERROR_TIMED_OUT = 7, /* no sandbox was ready in time, or the manager did not answer */
    WARMCELL_ERROR_LIMIT = 8,     /* the message names it */
    WARMCELL_ERROR_SANDBOX_GONE =
        9, /* it has ended or cannot be reached; the message says why, if that is known */
    WARMCELL_ERROR_CANCELLED = 10,
    WARMCELL_ERROR_FILE = 11,       /* see `os_error` */
    WARMCELL_ERROR_UNREACHABLE = 12 /* a call was cut, but the lease is in force: try again */
};

struct warmcell_error {
    int32_t code;
    int32_t os_error; /* the errno of the first path that failed, or 0 */
    uint64_t reserved[4];
    char message[4096];
};

/* Why, for programs, such as "key-in-use"; docs/errors.md lists the reasons. It lasts as long as `error`. */
const char *warmcell_error_reason(const struct warmcell_error *error);

typedef struct warmcell_manager warmcell_manager;
typedef struct warmcell_sandbox warmcell_sandbox;
typedef struct warmcell_process warmcell_process;

const char *warmcell_version(void);

/* Managers */

/* `address` is "unix:PATH" or "HOST:PORT". NULL means WARMCELL_MANAGER, or else this user's default socket,
 * or the system's. For HOST:PORT, WARMCELL_TLS_DIR names the client's folder from `warmcell certs`. */
int warmcell_manager_open(const char *address, warmcell_manager **manager, struct warmcell_error *error);
/* The same with that folder given; NULL for WARMCELL_TLS_DIR. */
int warmcell_manager_open_tls(const char *address, const char *tls_dir, warmcell_manager **manager,
                              struct warmcell_error *error);
/* Its sandboxes stay usable. Accepts NULL. */
void warmcell_manager_close(warmcell_manager *manager);

/* Leases */

#define WARMCELL_NO_WAIT (-1)

enum {
    WARMCELL_REPLACE = 1,    /* for a claim: end the sandbox that the key has, instead of failing */
    WARMCELL_NO_RENEWAL = 2, /* for a claim or connect: do not renew the lease in the background */
    WARMCELL_UNTIL_GONE = 4  /* for a release: return only when nothing of the sandbox is left */
};

struct warmcell_claim_options {
    uint32_t size;
    uint32_t flags;
    const char *pool;      /* NULL for "default", or the only pool */
    const char *key_agent; /* with key_id: one key has at most one live sandbox */
    const char *key_id;
    const char *const *allow; /* allow rules */
    const char *const *env;   /* KEY=VALUE pairs; they go straight to the sandbox */
    int64_t ttl;              /* 0 for the pool's lease */
    int64_t wait;             /* for a sandbox, when none is ready; 0 for a minute, or WARMCELL_NO_WAIT */
};

/* `options` may be NULL. The lease is renewed in the background until the sandbox is closed. */
int warmcell_claim(warmcell_manager *manager, const struct warmcell_claim_options *options,
                   warmcell_sandbox **sandbox, struct warmcell_error *error);

const char *warmcell_sandbox_id(const warmcell_sandbox *sandbox);
const char *warmcell_sandbox_endpoint(const warmcell_sandbox *sandbox); /* a gRPC target */
const char *
warmcell_sandbox_isolation(const warmcell_sandbox *sandbox); /* "shared-kernel", "user-kernel" or "vm" */

/* A secret, with which any process can use and release the sandbox. The caller frees it with free(). NULL if
 * a socket path is not UTF-8. */
char *warmcell_sandbox_handle(const warmcell_sandbox *sandbox);
/* The reverse. It does not talk to anyone yet. */
int warmcell_connect(const char *handle, uint32_t flags, warmcell_sandbox **sandbox,
                     struct warmcell_error *error);

/* Makes the lease end `ttl` from now; 0 for the pool's lease. */
int warmcell_renew(warmcell_sandbox *sandbox, int64_t ttl, struct warmcell_error *error);
/* Ends the lease, which destroys the sandbox. The object must still be closed. */
int warmcell_release(warmcell_sandbox *sandbox, uint32_t flags, struct warmcell_error *error);
/* Frees the object and leaves the lease as it is. Close its processes first. Accepts NULL. */
void warmcell_sandbox_close(warmcell_sandbox *sandbox);

/* The network */

/* Replaces the sandbox's allow rules, apart from those that its pool always gives. It returns when they are
 * in force, and the connections that they no longer allow are cut. */
int warmcell_allow(warmcell_sandbox *sandbox, const char *const *rules, struct warmcell_error *error);

/* It may grow at its end. */
struct warmcell_refusal {
    const char *host;     /* a name or an address */
    const char *protocol; /* "dns" for a look-up; else "tcp", "udp", "icmp" or a number */
    const char *reason;   /* "no-rule", "private" or "forbidden"; more may come */
    const char *rule;     /* the one that would allow it, or "" */
    uint64_t count;
    uint32_t port;
    uint32_t reserved;
};

/* Shows `visit` each thing that the sandbox was refused. The refusal is valid during that call. */
int warmcell_denied(warmcell_sandbox *sandbox,
                    void (*visit)(const struct warmcell_refusal *refusal, void *context), void *context,
                    struct warmcell_error *error);

/* Commands. What a script exports, and its directory, carry over to later commands. */

enum {
    WARMCELL_WITH_STDIN = 1,   /* else stdin is at end of file */
    WARMCELL_MERGE_STDERR = 2, /* into stdout, in order */
    WARMCELL_NO_COMMIT = 4,    /* nothing of this script carries over */
    WARMCELL_TERMINAL = 8      /* for stdin, stdout and stderr, of `rows` and `columns` */
};

struct warmcell_command {
    uint32_t size;
    uint32_t flags;
    const char *script; /* for bash; or else */
    const char *const *argv;
    const char *const *env; /* KEY=VALUE pairs, for this command only */
    const char *cwd;
    int64_t timeout;   /* 0 for none */
    const char *group; /* for commands that run in parallel, and must not see each other's changes */
    uint32_t rows;
    uint32_t columns;
};

/* Skip types that you do not know. */
enum {
    WARMCELL_EVENT_STDOUT = 1,
    WARMCELL_EVENT_STDERR = 2,
    WARMCELL_EVENT_EXIT = 3,   /* the last */
    WARMCELL_EVENT_SKIPPED = 4 /* after an attach: `length` bytes of output are no longer there */
};

/* Only the library makes one, so it may grow. */
struct warmcell_event {
    uint32_t type;
    int32_t exit_code; /* as a shell reports it, and 124 after a timeout */
    int32_t signal;    /* that ended the command, or 0 */
    int32_t timed_out;
    const void *data; /* of output */
    size_t length;
    const char *commit_error; /* NULL, or why the script's changes to its environment were refused */
    /* It was ended, with all that it started, because the sandbox ran out of memory. `exit_code` is 137. */
    int32_t out_of_memory;
    int32_t reserved;
    uint64_t memory_limit; /* with `out_of_memory`: the pool's `sandbox.memory`, in bytes */
};

/* Returns once the sandbox has taken the command, and so has given it its place in the order. */
int warmcell_exec(warmcell_sandbox *sandbox, const struct warmcell_command *command,
                  warmcell_process **process, struct warmcell_error *error);
uint64_t warmcell_process_id(const warmcell_process *process);
/* Waits for the next event, which is valid until the next call. A command whose output is not read is held
 * up. */
int warmcell_process_next(warmcell_process *process, const struct warmcell_event **event,
                          struct warmcell_error *error);

/* One thread may call these two while another reads events. A write waits while the command does not read,
 * and returns WARMCELL_ERROR_CANCELLED once the command has ended. */
int warmcell_process_write(warmcell_process *process, const void *data, size_t length,
                           struct warmcell_error *error);
void warmcell_process_close_stdin(warmcell_process *process);

/* From any thread: wakes the calls that wait, and kills the command and all that it started. After an attach,
 * it only detaches. */
void warmcell_process_cancel(warmcell_process *process);
/* Cancels a command that has not ended. Accepts NULL. */
void warmcell_process_close(warmcell_process *process);

struct warmcell_output {
    const char *data; /* with a NUL added */
    size_t length;
    size_t head;  /* where in `data` something was cut out, if */
    uint64_t cut; /* this many bytes were */
};

/* Only the library makes one, so it may grow. */
struct warmcell_result {
    const struct warmcell_event *exit;
    struct warmcell_output out;
    struct warmcell_output err;
    uint64_t skipped; /* see WARMCELL_EVENT_SKIPPED */
};

/* Reads all events that are left. Of each stream it keeps `limit` bytes, half from its head and half from its
 * tail; 0 is 16 MiB. The result lasts until the process is closed. */
int warmcell_process_collect(warmcell_process *process, size_t limit, const struct warmcell_result **result,
                             struct warmcell_error *error);

/* Background commands outlive the connection, and commit nothing. Any process with the handle can use the id.
 */

enum {
    WARMCELL_NO_OUTPUT = 1 /* for an attach: only wait for the exit */
};

int warmcell_start(warmcell_sandbox *sandbox, const struct warmcell_command *command, uint64_t *id,
                   struct warmcell_error *error);
/* Its events start with the output that the sandbox has kept, less the first `offset` bytes that it ever
 * wrote. */
int warmcell_attach(warmcell_sandbox *sandbox, uint64_t id, uint64_t offset, uint32_t flags,
                    warmcell_process **process, struct warmcell_error *error);

/* These two are for any command, and do nothing for one that has ended. A signal goes to its process group,
 * and 0 kills all that it started. */
int warmcell_signal(warmcell_sandbox *sandbox, uint64_t id, int signal, struct warmcell_error *error);
int warmcell_resize(warmcell_sandbox *sandbox, uint64_t id, uint32_t rows, uint32_t columns,
                    struct warmcell_error *error);

/* Files. A relative path in a sandbox starts at its workdir, and "~" or "~/" at the user's home. When some
 * paths fail, the call goes on with the rest and returns WARMCELL_ERROR_FILE, and the message lists as many
 * of them as fit.
 *
 * A call always sets its list, also when it fails, and the caller frees it. `failures` may be NULL. */

enum {
    WARMCELL_FILE = 1,
    WARMCELL_DIRECTORY = 2,
    WARMCELL_SYMLINK = 3,
    WARMCELL_OTHER_FILE = 4
};

typedef struct warmcell_list warmcell_list;

/* Only the library makes one, so it may grow. A field that a call does not know is 0. */
struct warmcell_entry {
    const char *path;
    const char *message; /* why the path failed, or NULL */
    int32_t os_error;
    uint32_t type;
    uint32_t mode;
    uint32_t is_cut; /* of a line */
    uint64_t size;
    int64_t mtime;       /* since the Unix epoch */
    uint64_t line;       /* of a match, from 1 */
    const char *content; /* of a file that was read, a symlink's target or a line; with a NUL added */
    size_t length;
};

/* NULL past the last. */
const struct warmcell_entry *warmcell_list_entry(const warmcell_list *list, size_t index);
/* Whether a search had more results than its limit. */
int warmcell_list_is_truncated(const warmcell_list *list);
/* Accepts NULL. */
void warmcell_list_free(warmcell_list *list);

enum {
    WARMCELL_SET_MODE = 1,  /* for a write; else what exists keeps its mode */
    WARMCELL_EXCLUSIVE = 2, /* for a symlink; else it replaces what is there */
    WARMCELL_FOLLOW = 4     /* for warmcell_stat() */
};

struct warmcell_file {
    uint32_t size;
    uint32_t flags;
    uint32_t type; /* 0 for a file */
    uint32_t mode;
    const char *path;
    const void *content; /* or the target of a symlink */
    size_t length;
};

/* Missing parents are made. Directories and symlinks are written first, in their order, and then the files,
 * side by side. Of two files with the same path, the later is written. */
int warmcell_write_files(warmcell_sandbox *sandbox, const struct warmcell_file *files, size_t count,
                         warmcell_list **failures, struct warmcell_error *error);
/* One entry for each path, in their order. A file of more than `max_bytes` fails with EFBIG; 0 is 1 GiB. */
int warmcell_read_files(warmcell_sandbox *sandbox, const char *const *paths, uint64_t max_bytes,
                        warmcell_list **files, struct warmcell_error *error);
/* As `mkdir -p` and `rm -r`. */
int warmcell_mkdir(warmcell_sandbox *sandbox, const char *const *paths, warmcell_list **failures,
                   struct warmcell_error *error);
int warmcell_remove(warmcell_sandbox *sandbox, const char *const *paths, warmcell_list **failures,
                    struct warmcell_error *error);
int warmcell_rename(warmcell_sandbox *sandbox, const char *old_path, const char *new_path,
                    struct warmcell_error *error);
/* One entry, whose path is absolute. */
int warmcell_stat(warmcell_sandbox *sandbox, const char *path, uint32_t flags, warmcell_list **entry,
                  struct warmcell_error *error);

enum {
    WARMCELL_RECURSIVE = 1,   /* for a listing; a grep always is */
    WARMCELL_IGNORE_CASE = 2, /* for a grep */
    WARMCELL_LITERAL = 4
};

struct warmcell_search {
    uint32_t size;
    uint32_t flags;
    const char *path;    /* NULL for the workdir */
    const char *glob;    /* NULL for all; one with no slash is for names, and ** is any number of folders */
    const char *pattern; /* for a grep: PCRE2 */
    uint64_t limit;      /* 0 for 100,000 entries, or 10,000 matches */
};

/* Sorted by path. What could not be searched has an entry with a message. */
int warmcell_list_files(warmcell_sandbox *sandbox, const struct warmcell_search *search,
                        warmcell_list **entries, struct warmcell_error *error);
int warmcell_grep(warmcell_sandbox *sandbox, const struct warmcell_search *search, warmcell_list **matches,
                  struct warmcell_error *error);

struct warmcell_copy_options {
    uint32_t size;
    uint32_t flags;
    const char *const *exclude; /* globs, for an upload */
    /* Called on the caller's thread, with bytes. */
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
    /* For a download: the most that the sizes of its files may add up to; 0 for the sandbox's `disk`. */
    uint64_t max_bytes;
};

/* Both copy a file to exactly that path, or merge a tree into it, with modes, modification times, holes,
 * symlinks and hard links. `options` may be NULL. A download writes nothing outside `local`, whatever the
 * sandbox sends, and drops set-id and sticky bits. Past `max_bytes` it fails with WARMCELL_ERROR_LIMIT. One
 * that fails with another code than WARMCELL_ERROR_FILE removes what it has added. */
int warmcell_upload(warmcell_sandbox *sandbox, const char *local, const char *remote,
                    const struct warmcell_copy_options *options, warmcell_list **failures,
                    struct warmcell_error *error);
int warmcell_download(warmcell_sandbox *sandbox, const char *remote, const char *local,
                      const struct warmcell_copy_options *options, warmcell_list **failures,
                      struct warmcell_error *error);
/* For a program that is about to end, as on a signal: removes what the downloads in progress have added.
 * Those calls, and later downloads, never return. Call it from another thread, and not from a signal handler.
 */
void warmcell_abandon_downloads(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
