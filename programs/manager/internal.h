/* What the files of the manager share. Everything here belongs to the loop's thread. */
#pragma once

#include <jansson.h>

#include "programs/manager/lease/lease.h"
#include "programs/manager/manager.h"
#include "programs/manager/outputs/outputs.h"
#include "programs/manager/pool/pool.h"
#include "programs/manager/pool/sandbox.h"
#include "programs/manager/store/store.h"

struct manager {
    struct config *config; /* a share of the latest */
    const struct manager_options *options;
    uv_loop_t loop;
    struct rpc_loop *rpc;
    struct mailbox mailbox;
    struct store *store; /* NULL for a private manager */
    struct outputs outputs;
    struct listener *listener; /* either may be NULL */
    struct remote *remote;

    struct engine engine;
    int64_t time_zero;                /* on the monotonic clock */
    TAILQ_HEAD(, managed_pool) pools; /* the config's in its order, then those that were removed */
    void *sandboxes;                  /* by id */
    unsigned deciding;                /* estimators that have yet to answer, closed ones too */

    void *leases; /* by id: those in force, and those that ended lately */
    TAILQ_HEAD(, lease) in_force;
    TAILQ_HEAD(, lease) ended;
    size_t ended_count;

    bool draining;
    LIST_HEAD(, drainer) drainers;
    uint64_t reloads;
    uint64_t failed_reloads;
};

/* The engine's time. */
static inline int64_t manager_now(const struct manager *manager)
{
    return clock_now() - manager->time_zero;
}

/* Both go by way of the present, so that they are right after the wall clock has been set. */
static inline int64_t manager_utc(const struct manager *manager, int64_t time)
{
    return clock_utc() - manager_now(manager) + time;
}

static inline int64_t manager_time(const struct manager *manager, int64_t utc)
{
    return utc - clock_utc() + manager_now(manager);
}

/* Who is on the other end of a connection. It is the context of every call of the control API. */
struct caller {
    struct manager *manager;
    char name[80]; /* "uid:N", or "name:" and the name in its certificate */
    struct credentials credentials;
    bool is_operator;
    /* Only in a claim from another host, where a unix socket is of no use: our address, as seen from there.
     */
    const char *our_host;
};

enum {
    LARGEST_CONTROL_REQUEST = 1 << 20,
    GREETING_TIMEOUT_MS = 3000, /* for a client that has connected to say something */
};

/* remote.c */
struct remote *remote_open(struct manager *manager, struct error *err);
/* Takes no new connection. Both accept NULL. */
void remote_drain(struct remote *remote);
void remote_close(struct remote *remote);

/* listener.c */
/* Serves the control API on `fd`, which listens. It fills in what `service` lacks; `tls` may be NULL. */
struct rpc_server *control_serve(struct manager *manager, struct rpc_service *service, struct tls_server *tls,
                                 int fd);
struct listener *listener_open(struct manager *manager, struct error *err);
/* Lets those connect whom the manager's config admits. This and the next two accept NULL. */
void listener_admit(struct listener *listener);
/* Takes no new connection. */
void listener_drain(struct listener *listener);
void listener_close(struct listener *listener);

/* access.c */
/* Whether any pool admits the caller, or has a lease of the caller's. */
bool access_is_known(const struct caller *caller);
/* Both are false after they have failed the call. */
bool access_check_known(struct rpc_call *call, const struct caller *caller);
bool access_check_operator(struct rpc_call *call, const struct caller *caller);
/* Whether the caller may make this claim: -EACCES, or -EDQUOT at its limit. */
int access_check_claim(const struct managed_pool *pool, const struct caller *caller,
                       const struct claim *claim, struct error *err);
/* Whether its caller is still admitted, since a reload may have come while the claim waited. */
int access_check_again(const struct managed_pool *pool, const struct lease *lease, struct error *err);
/* Counts a claim that the engine has taken, or with -1, one that has ended. */
void access_count(struct managed_pool *pool, const char *owner, int change);

/* state.c */
/* Makes and locks the state folder, and fills in the config's `state_dir` and `manager_id`. `*lock` is the
 * caller's to close. */
int state_take(struct config *config, bool is_private, int *lock, struct error *err);

/* recovery.c */
/* Brings the stored generations and leases back, with no plugin open yet. */
int recover(struct manager *manager, struct error *err);

/* transition.c: from the pools that there are to those of a config, in full or not at all. */
struct transition;
/* Does all that can fail. NULL then, and ENOEXEC means that the config's plugins refused it. */
struct transition *transition_prepare(struct manager *manager, struct config *config, struct error *err);
/* Either of these frees it. `changes` gets a sentence for each. */
void transition_commit(struct transition *transition, struct strv *changes);
void transition_abort(struct transition *transition);

/* reload.c */
void reload_on_signal(struct manager *manager);
void serve_reload(struct rpc_call *call, const void *request, void *caller);

/* drain.c */
/* Answers those who wait, if nothing is left. */
void drain_tend(struct manager *manager);
void drain_abandon(struct manager *manager);
void serve_drain(struct rpc_call *call, const void *request, void *caller);

/* reports.c */
void serve_list(struct rpc_call *call, const void *request, void *caller);
void serve_status(struct rpc_call *call, const void *request, void *caller);
