/* The server's side of mutual TLS, on bytes in memory: the caller does the I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/tls/tls_files.h"

struct tls_server;

/* Both return NULL on failure. A client must always prove that it holds the key of its certificate. */

/* Admits the one certificate that `*pin` names at the time of the handshake. A pin of zeros admits nobody. */
struct tls_server *tls_server_pinned(const struct identity *identity, const struct fingerprint *pin,
                                     struct error *err);
/* Admits the clients that the files' CA has signed. */
struct tls_server *tls_server_with_authority(const struct tls_files *files, struct error *err);
/* Its sessions go on. Accepts NULL. */
void tls_server_free(struct tls_server *server);

struct tls_session;

/* It adds to `wire` all that is for the peer. */
NEVER_NULL struct tls_session *tls_session_new(struct tls_server *server, struct buffer *wire);
/* Takes bytes from the peer, and passes on what they decrypt to, which `deliver` may refuse. Nothing is
 * passed on before the client is admitted. False when the session is over. */
bool tls_session_receive(struct tls_session *session, const uint8_t *data, size_t size,
                         bool (*deliver)(void *context, const uint8_t *data, size_t size), void *context);
bool tls_session_is_open(const struct tls_session *session);
/* Once it is open. False when the session is over. */
bool tls_session_send(struct tls_session *session, const uint8_t *data, size_t size);
/* The common name in the client's certificate, or NULL. The caller frees it. */
char *tls_session_peer_name(const struct tls_session *session);
/* Accepts NULL. */
void tls_session_free(struct tls_session *session);
