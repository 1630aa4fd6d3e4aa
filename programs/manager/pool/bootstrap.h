/* The manager's line to one guest's Bootstrap service, from before create() until the fuse has blown. Over a
 * unix socket it connects once. Over TCP it keeps trying, and connects again when the line drops. */
#pragma once

#include <warmcell/host.h>

#include "lib/rpc_client/request.h"

struct bootstrap;

struct bootstrap_setup {
    const struct warmcell_host *host; /* for timers */
    struct rpc_loop *rpc;
    const char *id; /* outlives the line */
    bool over_tcp;
    /* The guest has answered for the first time. */
    void (*answered)(void *context);
    /* It did not, or it is out of reach again. */
    void (*failed)(void *context, const struct error *failure);
    void *context;
};

struct bootstrap *bootstrap_new(const struct bootstrap_setup *setup, struct error *err);
/* Cancel its requests first. No callback follows. Accepts NULL. */
void bootstrap_free(struct bootstrap *bootstrap);

/* For the allocator's create(); NULL unless it is over TCP. The caller ends it with free_secret(). */
char *bootstrap_take_secret(struct bootstrap *bootstrap);
/* Whether create() has given an endpoint of the right kind. */
bool bootstrap_accepts(const struct bootstrap *bootstrap, const char *endpoint);
/* One of the two callbacks follows within `timeout`, which may be NEVER, unless this fails. */
int bootstrap_connect(struct bootstrap *bootstrap, const char *endpoint, int64_t timeout, struct error *err);

/* For InitializeTLS or Probe. From here on that call shows a broken line, and neither callback runs. */
struct rpc_client *bootstrap_use(struct bootstrap *bootstrap);
/* Whether this is the certificate of the guest that answered first. */
bool bootstrap_vouches_for(const struct bootstrap *bootstrap, const char *certificate);
