#include <ctype.h>
#include <grpc/grpc_posix.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/base/unix_socket.h"
#include "lib/rpc_client/internal.h"

enum {
    LARGEST_FROM_GUEST = 8 << 20,
};

struct keepalive {
    int period_ms;
    int timeout_ms;
};

static const struct keepalive in_use = {3000, 60000};
static const struct keepalive long_lived = {15000, 15000};

static struct rpc_arguments client_arguments(int largest_response)
{
    rpc_start_library();
    struct rpc_arguments arguments = rpc_base_arguments(largest_response);
    /* By default a channel obeys https_proxy, shares its connection with other channels to the target, keeps
     * copies of requests to send again, and takes settings from DNS. */
    rpc_add_integer(&arguments, GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    rpc_add_integer(&arguments, GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    rpc_add_integer(&arguments, GRPC_ARG_ENABLE_RETRIES, 0);
    rpc_add_integer(&arguments, GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
    rpc_add_integer(&arguments, GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
    rpc_add_integer(&arguments, GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
    rpc_add_integer(&arguments, GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, INT_MAX);
    return arguments;
}

/* libgrpc reads a target as a URI, in which '?', '#' and '%' mean something. */
static char *unix_uri(const char *path)
{
    char *uri = xmalloc(sizeof "unix:" + 3 * strlen(path));
    char *end = stpcpy(uri, "unix:");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        end += sprintf(end, isalnum(*at) || (*at == '/' && at[1] != '/') ? "%c" : "%%%02X", *at);
    return uri;
}

struct rpc_client *rpc_client_unix(const char *path, int largest_response, struct error *err)
{
    int fd = unix_connect(path, err);
    if (fd < 0)
        return NULL;
    struct rpc_arguments arguments = client_arguments(largest_response);
    rpc_add_string(&arguments, GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
    grpc_channel_credentials *credentials = grpc_insecure_credentials_create();
    struct rpc_client *client = xcalloc(1, sizeof *client);
    client->folder = -1;
    client->grpc = grpc_channel_create_from_fd("localhost", fd, credentials,
                                               &(grpc_channel_args){arguments.count, arguments.items});
    grpc_channel_credentials_release(credentials);
    return client;
}

struct rpc_client *rpc_client_daemon(const char *path, const char *header, const char *value,
                                     int largest_response)
{
    rpc_borrow_library();
    struct rpc_arguments arguments = client_arguments(largest_response);
    rpc_add_string(&arguments, GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
    autofree char *uri = unix_uri(path);
    grpc_channel_credentials *credentials = grpc_insecure_credentials_create();
    struct rpc_client *client = xmalloc(sizeof *client);
    *client = (struct rpc_client){
        .grpc = grpc_channel_create(uri, credentials, &(grpc_channel_args){arguments.count, arguments.items}),
        .folder = -1,
        .header = {.key = grpc_slice_from_copied_string(header),
                   .value = grpc_slice_from_copied_string(value)},
        .header_count = 1};
    grpc_channel_credentials_release(credentials);
    return client;
}

/* Trusting the certificate as a root would also admit any that it had signed. */
static int differs_from_pin(const char *name, const char *certificate, void *pin)
{
    (void)name;
    return !certificate_matches(certificate, pin);
}

static struct rpc_client *secure_client(const char *uri, const char *server_name, const char *root,
                                        const struct identity *identity,
                                        const grpc_ssl_verify_peer_options *verify,
                                        struct keepalive keepalive, struct rpc_arguments *arguments)
{
    rpc_add_string(arguments, GRPC_SSL_TARGET_NAME_OVERRIDE_ARG, server_name);
    rpc_add_string(arguments, GRPC_ARG_DEFAULT_AUTHORITY, server_name);
    if (!unix_target_path(uri)) { /* a sandbox that is killed closes no TCP connection, so a call must ask */
        rpc_add_integer(arguments, GRPC_ARG_KEEPALIVE_TIME_MS, keepalive.period_ms);
        rpc_add_integer(arguments, GRPC_ARG_KEEPALIVE_TIMEOUT_MS, keepalive.timeout_ms);
        rpc_add_integer(arguments, GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    }
    grpc_ssl_pem_key_cert_pair pair = {.private_key = identity->private_key,
                                       .cert_chain = identity->certificate};
    grpc_channel_credentials *credentials = grpc_ssl_credentials_create_ex(root, &pair, verify, NULL);
    struct rpc_client *client = xcalloc(1, sizeof *client);
    client->folder = -1;
    client->grpc =
        grpc_channel_create(uri, credentials, &(grpc_channel_args){arguments->count, arguments->items});
    grpc_channel_credentials_release(credentials);
    return client;
}

static struct rpc_client *pinned_client(const char *target, const struct identity *identity,
                                        const char *certificate, int largest_response,
                                        struct keepalive keepalive, struct error *err)
{
    /* With no root at all, libgrpc would fall back to the system's. */
    autofree struct fingerprint *pin = xmalloc(sizeof *pin);
    if (!certificate_fingerprint(certificate, pin)) {
        error_fill(err, EINVAL, "the sandbox's certificate is not PEM with a P-256 key");
        return NULL;
    }

    autoclose int folder = -1;
    const char *path = unix_target_path(target);
    autofree char *name = path ? unix_short_name(path, &folder, err) : NULL;
    if (path && !name)
        return NULL;
    autofree char *uri = name ? unix_uri(name) : xstrdup(target);

    struct rpc_arguments arguments = client_arguments(largest_response);
    const grpc_ssl_verify_peer_options verify = {differs_from_pin, TAKE(pin), free};
    struct rpc_client *client =
        secure_client(uri, SANDBOX_SERVER_NAME, certificate, identity, &verify, keepalive, &arguments);
    client->folder = take_fd(&folder);
    return client;
}

struct rpc_client *rpc_client_pinned(const char *target, const struct identity *identity,
                                     const char *certificate, struct error *err)
{
    return pinned_client(target, identity, certificate, LARGEST_FROM_GUEST, in_use, err);
}

struct rpc_client *rpc_client_long_lived(const char *target, const struct identity *identity,
                                         const char *certificate, int largest_response, struct error *err)
{
    autofree char *uri = xformat("dns:///%s", target);
    return pinned_client(uri, identity, certificate, largest_response, long_lived, err);
}

struct rpc_client *rpc_client_tls(const char *target, const struct tls_files *tls, int largest_response)
{
    struct rpc_arguments arguments = client_arguments(largest_response);
    autofree char *uri = xformat("dns:///%s", target);
    return secure_client(uri, MANAGER_SERVER_NAME, tls->authority, &tls->identity, NULL, in_use, &arguments);
}

void rpc_client_hurry(struct rpc_client *client)
{
    grpc_channel_reset_connect_backoff(client->grpc);
}

void rpc_client_free(struct rpc_client *client)
{
    if (!client)
        return;
    grpc_channel_destroy(client->grpc);
    grpc_slice_unref(client->header.key);
    grpc_slice_unref(client->header.value);
    close_at(&client->folder);
    free(client);
}
