/* A client's connection to one server. It may be used from any thread. */
#pragma once

#include "lib/tls/tls_files.h"

struct rpc_client;

/* Plaintext, for a socket that only file modes guard. It connects now and only once, so it never reaches
 * whatever takes the path over later. */
struct rpc_client *rpc_client_unix(const char *path, int largest_response, struct error *err);
/* Plaintext, to a daemon on this host: it connects again when that has restarted. Each call has the header.
 * It leaves libgrpc's settings to the program around it, so a plugin that uses it can be unloaded. */
NEVER_NULL struct rpc_client *rpc_client_daemon(const char *path, const char *header, const char *value,
                                                int largest_response);
/* Mutual TLS, with the holder of `certificate` and nobody else. */
struct rpc_client *rpc_client_pinned(const char *target, const struct identity *identity,
                                     const char *certificate, struct error *err);
/* The same at HOST:PORT, for a connection that waits long for its use: it pings the peer seldom. */
struct rpc_client *rpc_client_long_lived(const char *target, const struct identity *identity,
                                         const char *certificate, int largest_response, struct error *err);
/* Mutual TLS with a manager at HOST:PORT. */
NEVER_NULL struct rpc_client *rpc_client_tls(const char *target, const struct tls_files *tls,
                                             int largest_response);
/* Ends the pause that follows a failed attempt to connect. */
void rpc_client_hurry(struct rpc_client *client);
/* Its calls must have been freed, or cancelled. Accepts NULL. */
void rpc_client_free(struct rpc_client *client);
