/* The services that the core gives a plugin instance. A plugin links nothing from the core. */
#ifndef WARMCELL_HOST_H
#define WARMCELL_HOST_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An operation that the core asked for. It is never 0, and never used again. */
typedef uint64_t warmcell_op;
/* A timer or a descriptor watch. It is never used again, and 0 means that none could be made. */
typedef uint64_t warmcell_handle;

enum {
    WARMCELL_LOG_ERROR = 0,
    WARMCELL_LOG_WARNING = 1,
    WARMCELL_LOG_INFO = 2,
    WARMCELL_LOG_DEBUG = 3
};

enum {
    WARMCELL_READABLE = 1,
    WARMCELL_WRITABLE = 2
};

/* Why a sandbox was lost. */
enum {
    WARMCELL_LOST_DIED = 1,
    WARMCELL_LOST_OUT_OF_MEMORY = 2,
    WARMCELL_LOST_HUNG = 3 /* since 1.1 */
};

struct warmcell_spawn {
    uint32_t size;
    uint32_t descriptor_count; /* at most 16 */
    const int32_t
        *descriptors; /* entry N becomes the child's descriptor N; -1, and missing stdio, is /dev/null */
    const char *const *argv;    /* argv[0] is an absolute path */
    const char *const *env;     /* the whole environment; NULL for none */
    const char *directory;      /* NULL for / */
    const char *const *cgroups; /* files to which the child writes "0" before it runs; may be NULL */
};

struct warmcell_host {
    uint32_t size;
    uint16_t abi_major;
    uint16_t abi_minor;
    const char *pool; /* the name of this instance's pool */
    /* A folder for this plugin of this pool, the same after a restart. It exists from the first call after
     * open(), and other users can pass through it but not list it. It may hold what another plugin left:
     * touch only what you know. NULL for an estimator. */
    const char *state_dir;
    /* Names this pool of this manager among all that share a machine or a cluster, the same after a restart:
     * 16 hex digits. Label what you make with it. NULL for an estimator.
     *
     * A reload that changes how a pool makes sandboxes opens a new generation of its allocator and policy,
     * beside the old one until that has no sandbox left. Each has its own `state_dir`, and their owners
     * differ in the last two digits only. */
    const char *owner;

    /* [any thread] */
    void (*log)(const struct warmcell_host *host, uint32_t level, const char *message);
    /* [any thread] Monotonic time. An estimator uses the time in its observation instead. */
    int64_t (*now)(const struct warmcell_host *host);
    /* [any thread] Unpredictable in a manager. In a simulation, drawn from its seed. */
    void (*random)(const struct warmcell_host *host, void *buffer, uint64_t size);

    /* [any thread] The value from the config, else the default, else 0, NULL or the empty list. Strings are
     * valid until close() returns. */
    int64_t (*option_integer)(const struct warmcell_host *host, const char *name);
    double (*option_number)(const struct warmcell_host *host, const char *name);
    const char *(*option_string)(const struct warmcell_host *host, const char *name);
    const char *const *(*option_strings)(const struct warmcell_host *host, const char *name);

    /* [any thread; the loop's only in open() and describe()] Starts a child in a session of its own, with
     * default signals and no other descriptor, and returns once it runs the program. The result is a pidfd,
     * or a negative errno. The plugin owns it: it turns readable when the child exits, and waitid(P_PIDFD)
     * then reaps the child. `pid` may be NULL. */
    int32_t (*spawn)(const struct warmcell_host *host, const struct warmcell_spawn *request, int32_t *pid,
                     struct warmcell_message *failure);

    /* The calls from here to `refused` are NULL for an estimator, which has no loop. Every callback runs on
     * the loop's thread, never inside the call that registered it, and must not block. */

    /* [loop thread] Calls back once, after `delay`. */
    warmcell_handle (*timer)(const struct warmcell_host *host, int64_t delay,
                             void (*callback)(void *argument), void *argument);
    /* [loop thread] Calls back for as long as `fd` is ready. An error on it counts as all of `events`. One
     * descriptor has one watch, which is cancelled before the descriptor is closed. */
    warmcell_handle (*watch)(const struct warmcell_host *host, int32_t fd, uint32_t events,
                             void (*callback)(void *argument, uint32_t events), void *argument);
    /* [loop thread] No callback follows. A handle that is 0 or spent is ignored. */
    void (*cancel)(const struct warmcell_host *host, warmcell_handle handle);
    /* [any thread] Runs the callback on the loop's thread, in the order of posting. */
    void (*post)(const struct warmcell_host *host, void (*callback)(void *argument), void *argument);
    /* [loop thread] Runs `body`, which may block, on a new thread that ends with it, then `done` on the
     * loop's. After a failure neither runs. */
    int32_t (*work)(const struct warmcell_host *host, void (*body)(void *argument),
                    void (*done)(void *argument), void *argument);

    /* [loop thread] Ends an operation, exactly once, perhaps inside the call that began it. `status` is 0
     * with the `result` that the call's comment names, or a negative errno with a `message`. The core copies
     * both. It ignores an answer that comes twice, or after its deadline. */
    void (*finished)(const struct warmcell_host *host, warmcell_op op, int32_t status, const char *message,
                     const void *result);
    /* [loop thread] A sandbox is dead, or no longer safe to use. The core ends its lease and destroys it. The
     * client is told `message`. An id that the core does not know is ignored. */
    void (*lost)(const struct warmcell_host *host, const char *id, uint32_t reason, const char *message);
    /* [loop thread] Shows a problem that ends no operation, such as a pod that cannot be scheduled, as the
     * pool's last error. */
    void (*problem)(const struct warmcell_host *host, const char *message);
    /* [loop thread] For a policy, during reconcile(). The core provisions a sandbox like any other, has its
     * guest try a TCP connection to the numeric `address`, destroys it, and calls back with 0 when it
     * connected, 1 when it did not, or a negative errno when the trial could not be made. A core that cannot
     * make such trials leaves this NULL; a policy that relies on one must then fail.
     *
     * Since ABI 1.1, canaries that are out at the same time try in the order of these calls, once all are
     * running, and none is destroyed until the last has tried. */
    void (*canary)(const struct warmcell_host *host, const char *address, uint32_t port,
                   void (*callback)(void *argument, int32_t outcome, const char *message), void *argument);
    /* [loop thread] For a policy: it has refused this many more look-ups or packets. For the metrics. */
    void (*refused)(const struct warmcell_host *host, uint64_t count);
};

#ifdef __cplusplus
}
#endif
#endif
