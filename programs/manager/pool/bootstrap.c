#include "programs/manager/pool/bootstrap.h"

#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/unix_socket.h"
#include "lib/rules/address.h"

#define SHORTEST_PAUSE (4 * MILLISECOND)
#define LONGEST_PAUSE (250 * MILLISECOND)
#define RECONNECT_TIMEOUT (3 * SECOND)

enum {
    LARGEST_RESPONSE = 2 * MAX_CERTIFICATE_SIZE
};

struct bootstrap {
    struct bootstrap_setup setup;
    char *endpoint;
    struct rpc_client *client;

    /* Over TCP, until the client is made. Our own key never leaves this process, so the secret does not let
     * its reader blow the fuse. */
    struct identity ours;
    char *their_certificate;
    char *secret;

    bool has_answered;
    struct fingerprint guest; /* of the certificate that it made itself, as its first answer gave it */
    bool in_use;

    struct rpc_request *ping;
    struct rpc_request *watch;
    int64_t trying_since;
    warmcell_handle pause;
    warmcell_handle deadline;
    struct rpc_status last;
};

struct bootstrap *bootstrap_new(const struct bootstrap_setup *setup, struct error *err)
{
    struct bootstrap *self = xcalloc(1, sizeof *self);
    self->setup = *setup;
    if (!setup->over_tcp)
        return self;

    /* Certificates pass through the buffers of TLS, which libgrpc and OpenSSL free without wiping. */
    mallopt(M_PERTURB, 0xff);
    struct identity theirs = {0};
    if (identity_generate(&self->ours, MANAGER_SERVER_NAME, err) < 0 ||
        identity_generate(&theirs, SANDBOX_SERVER_NAME, err) < 0) {
        bootstrap_free(self);
        return NULL;
    }
    self->secret = xmalloc(MAX_CERTIFICATE_SIZE);
    snprintf(self->secret, MAX_CERTIFICATE_SIZE, "%s%s%s", self->ours.certificate, theirs.certificate,
             theirs.private_key);
    self->their_certificate = TAKE(theirs.certificate);
    identity_clear(&theirs);
    return self;
}

static void stop_trying(struct bootstrap *self)
{
    const struct warmcell_host *host = self->setup.host;
    host->cancel(host, self->pause);
    host->cancel(host, self->deadline);
    rpc_request_cancel(&self->ping);
}

void bootstrap_free(struct bootstrap *self)
{
    if (!self)
        return;
    stop_trying(self);
    rpc_request_cancel(&self->watch);
    rpc_client_free(self->client);
    identity_clear(&self->ours);
    free(self->their_certificate);
    free_secret(self->secret);
    free(self->endpoint);
    free(self);
}

char *bootstrap_take_secret(struct bootstrap *self)
{
    return TAKE(self->secret);
}

bool bootstrap_accepts(const struct bootstrap *self, const char *endpoint)
{
    if (!endpoint || unix_target_path(endpoint))
        return endpoint && !self->setup.over_tcp;
    const char *colon = strrchr(endpoint, ':');
    unsigned port = 0;
    return self->setup.over_tcp && colon && colon > endpoint &&
           decimal_parse(colon + 1, strlen(colon + 1), UINT16_MAX, &port) && port;
}

static void give_up(void *context)
{
    struct bootstrap *self = context;
    struct error err;
    stop_trying(self);
    if (self->setup.over_tcp)
        error_fill(&err, EIO, "its guest did not answer at %s: %s", self->endpoint, self->last.text);
    else
        error_fill(&err, EIO, "its guest did not answer: %s", self->last.text);
    self->setup.failed(self->setup.context, &err);
}

static void ping(void *context);

/* The pause grows with the time that has passed, so it adds a small share to a start of any length. */
static void ping_later(struct bootstrap *self)
{
    const struct warmcell_host *host = self->setup.host;
    int64_t pause = (clock_now() - self->trying_since) / 16;
    self->pause = host->timer(host, MIN(MAX(pause, SHORTEST_PAUSE), LONGEST_PAUSE), ping, self);
}

static void start_trying(struct bootstrap *self, int64_t timeout)
{
    const struct warmcell_host *host = self->setup.host;
    self->trying_since = clock_now();
    if (timeout != NEVER)
        self->deadline = host->timer(host, timeout, give_up, self);
}

static void line_dropped(void *context, void *response, const struct rpc_status *status)
{
    struct bootstrap *self = context;
    rpc_message_free(response);
    if (self->in_use)
        return;
    self->last = *status;
    start_trying(self, RECONNECT_TIMEOUT);
    ping_later(self);
}

static void pinged(void *context, void *message, const struct rpc_status *status)
{
    struct bootstrap *self = context;
    automessage PROTO(PingResponse) *response = message;
    if (!response) {
        self->last = *status;
        if (self->setup.over_tcp && status->code == RPC_UNAVAILABLE)
            ping_later(self);
        else
            give_up(self);
        return;
    }

    stop_trying(self);
    PROTO(WatchRequest) watch = PROTO_INIT(WATCH_REQUEST);
    watch.sandbox_id = (char *)self->setup.id;
    if (self->setup.over_tcp)
        rpc_request_start(&self->watch, self->setup.rpc, self->client, &RPC_WATCH, &watch, line_dropped,
                          self);
    if (self->has_answered)
        return;
    self->has_answered = true;
    if (response->certificate_sha256.len == sizeof self->guest.sha256)
        memcpy(self->guest.sha256, response->certificate_sha256.data, sizeof self->guest.sha256);
    self->setup.answered(self->setup.context);
}

static void ping(void *context)
{
    struct bootstrap *self = context;
    PROTO(PingRequest) request = PROTO_INIT(PING_REQUEST);
    request.sandbox_id = (char *)self->setup.id;
    if (self->setup.over_tcp)
        rpc_client_hurry(self->client);
    rpc_request_start(&self->ping, self->setup.rpc, self->client, &RPC_PING, &request, pinged, self);
}

int bootstrap_connect(struct bootstrap *self, const char *endpoint, int64_t timeout, struct error *err)
{
    self->endpoint = xstrdup(endpoint);
    self->client =
        self->setup.over_tcp
            ? rpc_client_long_lived(endpoint, &self->ours, self->their_certificate, LARGEST_RESPONSE, err)
            : rpc_client_unix(unix_target_path(endpoint), LARGEST_RESPONSE, err);
    identity_clear(&self->ours);
    if (!self->client)
        return error_result(err);
    self->last = (struct rpc_status){RPC_DEADLINE_EXCEEDED, "nothing came back in time"};
    start_trying(self, timeout);
    ping(self);
    return 0;
}

struct rpc_client *bootstrap_use(struct bootstrap *self)
{
    self->in_use = true;
    stop_trying(self);
    return self->client;
}

/* So the one-time identity is good for the first answer alone: whoever reads it later, and takes over the
 * address, still cannot pass for the guest. */
bool bootstrap_vouches_for(const struct bootstrap *self, const char *certificate)
{
    return !self->setup.over_tcp || certificate_matches(certificate, &self->guest);
}
