/* An allocator starts and destroys sandboxes. It never blocks the loop, and the core owns all deadlines. */
#ifndef WARMCELL_ALLOCATOR_H
#define WARMCELL_ALLOCATOR_H

#include "host.h"
#include "network.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    WARMCELL_ISOLATION_SHARED_KERNEL = 1,
    WARMCELL_ISOLATION_USER_KERNEL = 2,
    WARMCELL_ISOLATION_VM = 3
};

/* The ids inside a sandbox. The guest is user 0, and commands are this user and group. */
enum {
    WARMCELL_COMMAND_UID = 1000
};

/* A pool's `sandbox` group, checked, and the guest that serves it. */
struct warmcell_sandbox_settings {
    uint32_t size;
    uint32_t pids;   /* processes and threads of commands */
    uint64_t memory; /* bytes */
    uint64_t disk;   /* bytes, for all file roots together, on top of `memory` */
    double cpus;
    const char *rootfs;               /* "host", an absolute path, or NULL when there is an image */
    const char *image;                /* a name that the runtime knows, or NULL */
    const char *const *file_roots;    /* absolute paths that commands can write; the first is the workdir */
    const char *const *mount_sources; /* folders of the host to show read-only, */
    const char *const *mount_targets; /* and where */
    const char *guest_path;           /* a static program, to run as the sandbox's first process */
    const char *const *guest_args;    /* to pass unread; docs/plugins.md has the ones that you add */
    /* Since 1.1. `guest_path` is the shim with the guest in it. This is the guest alone, for an allocator
     * that runs the shim on the host. */
    const char *bare_guest_path;
};

enum {
    /* The sandbox must die with this process, even if that is killed. */
    WARMCELL_SANDBOX_DIES_WITH_MANAGER = 1,
    /* A claim waits for it. Without this it only refills the pool, and may give way to other work. */
    WARMCELL_SANDBOX_AWAITED = 2
};

struct warmcell_sandbox_spec {
    uint32_t size;
    uint32_t flags;
    const char *id; /* 16 hex digits */
    const struct warmcell_sandbox_settings *settings;
    const struct warmcell_network *network; /* never NULL */
    /* For an allocator with WARMCELL_ALLOCATOR_TCP, else NULL: text that holds the manager's certificate and
     * a one-time identity. Deliver it to the guest unread, where commands cannot read it. */
    const char *bootstrap_secret;
};

/* The result of create() and adopt(): gRPC targets, "unix:PATH" or "HOST:PORT". */
struct warmcell_endpoints {
    uint32_t size;
    uint32_t reserved;
    const char *bootstrap; /* only the manager may be able to use it; NULL from adopt() */
    const char *data;
};

/* The result of list(). */
struct warmcell_sandbox_ids {
    uint32_t size;
    uint32_t reserved;
    const char *const *ids;
};

enum {
    /* The guest is reached over TCP, not through unix sockets. */
    WARMCELL_ALLOCATOR_TCP = 1,
    /* Since 1.1. Its shims are on the manager's host, and serve other hosts on the network's
     * `public_listener`. */
    WARMCELL_ALLOCATOR_HOST_SHIMS = 2
};

enum {
    WARMCELL_LIMIT_MEMORY = 1,
    WARMCELL_LIMIT_CPUS = 2,
    WARMCELL_LIMIT_PIDS = 4,
    WARMCELL_LIMIT_DISK = 8
};

/* The core zeroes it and sets `size`. Strings that the plugin stores are valid until close(). */
struct warmcell_allocator_info {
    uint32_t size;
    uint32_t isolation;            /* required */
    uint32_t attachments;          /* required: those that create() accepts */
    uint32_t flags;                /* WARMCELL_ALLOCATOR_* */
    uint32_t unenforced;           /* WARMCELL_LIMIT_* that cannot be enforced here, */
    uint32_t max_starting;         /* starts in flight for a pool that sets no limit; 0 for any number */
    const char *unenforced_reason; /* and why, with the fix */
    const char *runtime;           /* its name and version, for people */
    int64_t start_timeout;         /* 0 for 60 s */
};

enum {
    WARMCELL_PHASE_READY = 1,   /* it waits for a claim, and nothing talks to it */
    WARMCELL_PHASE_BINDING = 2, /* the manager calls its guest as soon as this returns */
    WARMCELL_PHASE_LEASED = 3   /* the claim's reply is on its way */
};

struct warmcell_allocator {
    struct warmcell_calls common;

    /* [loop thread] Required. Called once, right after open() and under the same rules. Fails when these
     * settings cannot be served; never settle for weaker isolation. */
    int32_t (*describe)(void *self, const struct warmcell_sandbox_settings *settings,
                        struct warmcell_allocator_info *info, struct warmcell_message *failure);

    /* [loop thread] Required. Starts one sandbox and returns at once. The operation finishes, with a struct
     * warmcell_endpoints, when the guest listens, or over TCP once its address is known; from then on, report
     * its death with host->lost(). A negative result here and below ends the operation in place of
     * host->finished(). destroy() always follows. */
    int32_t (*create)(void *self, warmcell_op op, const struct warmcell_sandbox_spec *spec);

    /* [loop thread] Required. Finishes, with no result, when nothing of the sandbox is left. It may come
     * while create(), adopt() or another destroy() is unfinished, or for an id that is gone or never was. The
     * core repeats one that fails. */
    int32_t (*destroy)(void *self, warmcell_op op, const char *id);

    /* [loop thread] Optional. Called before the first create(), and again until it succeeds. Finishes with a
     * struct warmcell_sandbox_ids: all that earlier managers left for this owner, alive or not. The core
     * destroys each one that it does not adopt. */
    int32_t (*list)(void *self, warmcell_op op);

    /* [loop thread] Optional. Takes back a listed sandbox that is leased. Finishes as create() does, or with
     * -ESRCH when the sandbox is dead; after any other failure it is called again. With list() and adopt(),
     * leases outlast the manager, so close() must leave sandboxes running. */
    int32_t (*adopt)(void *self, warmcell_op op, const char *id);

    /* [loop thread] Optional. A sandbox has entered a phase; ignore those that you do not know. This is on
     * the claim's path: make at most a system call or two, and do anything slower in the background. */
    void (*phase)(void *self, const char *id, uint32_t phase);
};

#ifdef __cplusplus
}
#endif
#endif
