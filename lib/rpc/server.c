#include "lib/rpc/server.h"

#include <grpc/grpc_posix.h>
#include <grpc/support/string_util.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/rpc/internal.h"

/* A standing request to gRPC for the next call of one route, or of any unknown method. */
struct acceptor {
    struct rpc_tag tag;
    struct rpc_server *server;
    const struct rpc_route *route;
    void *registration;
    grpc_call *call;
    grpc_call_details details;
    gpr_timespec deadline;
    grpc_metadata_array headers;
    grpc_byte_buffer *payload;
};

struct rpc_server {
    grpc_server *grpc;
    struct rpc_loop *loop;
    struct rpc_server_setup setup;
    struct acceptor *acceptors;
    struct rpc_tag shut_down;
    bool draining;
    bool stopped;
    unsigned references; /* the owner, the shutdown, and each acceptor */
};

/* It takes the place of the C library's in a program that has a server. libgrpc 1.51 gives up a listener for
 * good after one failure, such as a moment without descriptors, so it is told that nobody is there. Those who
 * wait are taken in with the next who comes. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int accept4(int listener, __SOCKADDR_ARG peer, socklen_t *length,
                                                   int flags)
{
    int fd = (int)syscall(SYS_accept4, listener, peer.__sockaddr__, length, flags);
    if (fd < 0 && errno != EINTR && errno != EBADF && errno != EINVAL)
        errno = errno == ECONNABORTED ? EINTR : EAGAIN;
    return fd;
}

static void unreference(struct rpc_server *server)
{
    if (--server->references)
        return;
    grpc_server_destroy(server->grpc);
    free(server->acceptors);
    free(server);
}

static void accepted(struct rpc_tag *tag, bool succeeded);

static void accept_next(struct acceptor *acceptor)
{
    struct rpc_server *server = acceptor->server;
    grpc_completion_queue *queue = server->loop->queue;
    void *tag = rpc_tag_arm(&acceptor->tag, server->loop, accepted);
    server->references++;
    grpc_metadata_array_init(&acceptor->headers);
    grpc_call_details_init(&acceptor->details);
    grpc_call_error error =
        acceptor->route
            ? grpc_server_request_registered_call(server->grpc, acceptor->registration, &acceptor->call,
                                                  &acceptor->deadline, &acceptor->headers, &acceptor->payload,
                                                  queue, queue, tag)
            : grpc_server_request_call(server->grpc, &acceptor->call, &acceptor->details, &acceptor->headers,
                                       queue, queue, tag);
    if (error != GRPC_CALL_OK)
        abort();
}

static void accepted(struct rpc_tag *tag, bool succeeded)
{
    struct acceptor *acceptor = CONTAINER_OF(tag, struct acceptor, tag);
    struct rpc_server *server = acceptor->server;
    grpc_metadata_array_destroy(&acceptor->headers);
    grpc_call_details_destroy(&acceptor->details);
    if (succeeded && server->stopped) { /* its context may be gone */
        grpc_byte_buffer_destroy(TAKE(acceptor->payload));
        grpc_call_unref(TAKE(acceptor->call));
    } else if (succeeded) {
        rpc_call_dispatch(server->loop, TAKE(acceptor->call), TAKE(acceptor->payload), acceptor->route,
                          server->setup.context);
    }
    if (!server->draining)
        accept_next(acceptor);
    unreference(server);
}

static int verify_client(void *argument, grpc_tls_custom_verification_check_request *request,
                         grpc_tls_on_custom_verification_check_done_cb later, void *later_argument,
                         grpc_status_code *status, char **details)
{
    (void)later, (void)later_argument;
    const struct rpc_server_setup *setup = argument;
    const char *certificate = request->peer_info.peer_cert;
    bool admitted = certificate && setup->admits(setup->context, certificate);
    *status = admitted ? GRPC_STATUS_OK : GRPC_STATUS_UNAUTHENTICATED;
    if (!admitted)
        *details = gpr_strdup("this certificate is not the pinned one");
    return 1; /* decided now */
}

static void cancel_verification(void *argument, grpc_tls_custom_verification_check_request *request)
{
    (void)argument, (void)request;
}

struct verifier {
    struct rpc_server_setup setup; /* first, for verify_client() */
    grpc_tls_certificate_verifier_external calls;
};

/* DONT_VERIFY turns off only the search for a chain to a CA. The handshake still demands a certificate and
 * proof of its key, and the verifier then compares it with the pin: exactly, which a chain would not be. It
 * also lets the server start before the pin is known. */
static grpc_server_credentials *pinning_credentials(const struct rpc_server_setup *setup)
{
    grpc_tls_identity_pairs *pairs = grpc_tls_identity_pairs_create();
    grpc_tls_identity_pairs_add_pair(pairs, setup->identity->private_key, setup->identity->certificate);
    grpc_tls_certificate_provider *provider = grpc_tls_certificate_provider_static_data_create(NULL, pairs);

    struct verifier *ours = xmalloc(sizeof *ours); /* libgrpc keeps the pointer until it calls `destruct` */
    *ours = (struct verifier){*setup, {ours, verify_client, cancel_verification, free}};
    grpc_tls_certificate_verifier *verifier = grpc_tls_certificate_verifier_external_create(&ours->calls);

    grpc_tls_credentials_options *options = grpc_tls_credentials_options_create();
    grpc_tls_credentials_options_set_certificate_provider(options, provider);
    grpc_tls_credentials_options_watch_identity_key_cert_pairs(options);
    grpc_tls_credentials_options_set_cert_request_type(
        options, GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_BUT_DONT_VERIFY);
    grpc_tls_credentials_options_set_certificate_verifier(options, verifier);
    grpc_tls_certificate_verifier_release(verifier);
    grpc_tls_certificate_provider_release(provider);
    return grpc_tls_server_credentials_create(options);
}

static grpc_server_credentials *authority_credentials(const struct tls_files *tls)
{
    grpc_ssl_pem_key_cert_pair pair = {.private_key = tls->identity.private_key,
                                       .cert_chain = tls->identity.certificate};
    return grpc_ssl_server_credentials_create_ex(
        tls->authority, &pair, 1, GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, NULL);
}

static grpc_server_credentials *credentials_for(const struct rpc_server_setup *setup)
{
    if (setup->tls)
        return authority_credentials(setup->tls);
    return setup->identity ? pinning_credentials(setup) : grpc_insecure_server_credentials_create();
}

static bool add_listener(struct rpc_server *server, const char *target)
{
    grpc_server_credentials *credentials = credentials_for(&server->setup);
    bool listening = credentials && grpc_server_add_http2_port(server->grpc, target, credentials) > 0;
    grpc_server_credentials_release(credentials);
    return listening;
}

struct rpc_server *rpc_server_start(struct rpc_loop *loop, const struct rpc_server_setup *setup,
                                    struct error *err)
{
    struct rpc_arguments arguments = rpc_base_arguments(setup->largest_request);
    rpc_add_integer(&arguments, GRPC_ARG_ALLOW_REUSEPORT,
                    0); /* on by default: another process could share the port */
    rpc_add_integer(&arguments, GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                    setup->handshake_ms ? setup->handshake_ms : 20000);
    rpc_add_integer(&arguments, GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                    1000); /* see client.c */

    size_t routes = 0;
    while (setup->routes[routes].method)
        routes++;
    struct rpc_server *server = xmalloc(sizeof *server);
    *server = (struct rpc_server){
        .grpc = grpc_server_create(&(grpc_channel_args){arguments.count, arguments.items}, NULL),
        .loop = loop,
        .setup = *setup,
        .acceptors = xcalloc(routes + 1, sizeof *server->acceptors),
        .references = 1,
    };
    grpc_server_register_completion_queue(server->grpc, loop->queue, NULL);
    for (size_t i = 0; i < routes; i++) {
        server->acceptors[i].route = &setup->routes[i];
        server->acceptors[i].registration = grpc_server_register_method(
            server->grpc, setup->routes[i].method->path, NULL, GRPC_SRM_PAYLOAD_READ_INITIAL_BYTE_BUFFER, 0);
    }
    const char *const targets[] = {setup->listen, setup->also_listen};
    for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
        if (!targets[i] || add_listener(server, targets[i]))
            continue;
        unreference(server);
        error_fill(err, EADDRNOTAVAIL, "cannot listen on %s", targets[i]);
        return NULL;
    }

    grpc_server_start(server->grpc);
    for (size_t i = 0; i <= routes; i++) {
        server->acceptors[i].server = server;
        accept_next(&server->acceptors[i]);
    }
    return server;
}

void rpc_server_adopt(struct rpc_server *server, int fd)
{
    grpc_server_credentials *credentials = grpc_insecure_server_credentials_create();
    grpc_server_add_channel_from_fd(server->grpc, fd, credentials);
    grpc_server_credentials_release(credentials);
}

static void was_shut_down(struct rpc_tag *tag, bool succeeded)
{
    (void)succeeded;
    unreference(CONTAINER_OF(tag, struct rpc_server, shut_down));
}

void rpc_server_drain(struct rpc_server *server)
{
    if (server->draining)
        return;
    server->draining = true;
    server->references++;
    grpc_server_shutdown_and_notify(server->grpc, server->loop->queue,
                                    rpc_tag_arm(&server->shut_down, server->loop, was_shut_down));
}

void rpc_server_stop(struct rpc_server *server)
{
    rpc_server_drain(server);
    server->stopped = true;
    grpc_server_cancel_all_calls(server->grpc);
    unreference(server);
}
