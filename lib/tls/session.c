#include "lib/tls/session.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>
#include <sys/param.h>

#include "lib/tls/x509.h"

/* A struct tls_server is an SSL_CTX. */

struct tls_session {
    SSL *ssl;
    struct buffer *wire;
    const uint8_t *unread; /* during tls_session_receive() */
    size_t unread_size;
};

static int choose_http2(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                        const unsigned char *offered, unsigned size, void *context)
{
    (void)ssl, (void)context;
    return SSL_select_next_proto((unsigned char **)chosen, length, (const unsigned char *)"\2h2", 3, offered,
                                 size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* The first certificate is ours, and the rest lead to its CA. */
static bool use_identity(SSL_CTX *context, const struct identity *identity)
{
    scoped(BIO) *input = BIO_new_mem_buf(identity->certificate, -1);
    scoped(X509) *own = PEM_read_bio_X509(input, NULL, x509_no_password, NULL);
    scoped(EVP_PKEY) *key = x509_read_key(identity->private_key);
    if (!own || !key || !SSL_CTX_use_certificate(context, own) || !SSL_CTX_use_PrivateKey(context, key))
        return false;
    for (X509 *next = NULL; (next = PEM_read_bio_X509(input, NULL, x509_no_password, NULL)); X509_free(next))
        SSL_CTX_add1_chain_cert(context, next);
    ERR_clear_error();
    return true;
}

/* No session is resumed, so each connection shows its certificate. */
static SSL_CTX *new_context(const struct identity *identity, struct error *err)
{
    scoped(SSL_CTX) *context = SSL_CTX_new(TLS_server_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM") ||
        !SSL_CTX_set_ciphersuites(
            context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256") ||
        !SSL_CTX_set_num_tickets(context, 0) || !use_identity(context, identity)) {
        x509_describe_failure(err, "cannot set up TLS");
        return NULL;
    }
    SSL_CTX_set_options(context,
                        SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_alpn_select_cb(context, choose_http2, NULL);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    return TAKE(context);
}

/* In place of the search for a chain, which would also admit any certificate that the pinned one had signed.
 */
static int matches_pin(X509_STORE_CTX *store, void *pin)
{
    struct fingerprint seen;
    if (X509_digest(X509_STORE_CTX_get0_cert(store), EVP_sha256(), seen.sha256, NULL) &&
        memcmp(&seen, pin, sizeof seen) == 0)
        return 1;
    X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REJECTED);
    return 0;
}

struct tls_server *tls_server_pinned(const struct identity *identity, const struct fingerprint *pin,
                                     struct error *err)
{
    SSL_CTX *context = new_context(identity, err);
    if (context)
        SSL_CTX_set_cert_verify_callback(context, matches_pin, (void *)pin);
    return (struct tls_server *)context;
}

struct tls_server *tls_server_with_authority(const struct tls_files *files, struct error *err)
{
    SSL_CTX *context = new_context(&files->identity, err);
    if (!context)
        return NULL;
    SSL_CTX_set_options(context, SSL_OP_CLEANSE_PLAINTEXT); /* a manager keeps no sandbox's certificate */
    X509_STORE *store = SSL_CTX_get_cert_store(context);
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN); /* the CA need not be a root */
    scoped(BIO) *input = BIO_new_mem_buf(files->authority, -1);
    for (X509 *next = NULL; (next = PEM_read_bio_X509(input, NULL, x509_no_password, NULL)); X509_free(next))
        X509_STORE_add_cert(store, next);
    ERR_clear_error();
    return (struct tls_server *)context;
}

void tls_server_free(struct tls_server *server)
{
    SSL_CTX_free((SSL_CTX *)server);
}

static int read_unread(BIO *bio, char *data, size_t size, size_t *length)
{
    struct tls_session *session = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *length = MIN(size, session->unread_size);
    if (!*length) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(data, session->unread, *length);
    session->unread += *length;
    session->unread_size -= *length;
    return 1;
}

static int write_wire(BIO *bio, const char *data, size_t size, size_t *length)
{
    buffer_add(((struct tls_session *)BIO_get_data(bio))->wire, data, *length = size);
    return 1;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* OpenSSL's own memory BIOs would copy every byte once more. */
static BIO *new_bio(struct tls_session *session)
{
    static BIO_METHOD *method;
    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "warmcell"))) {
        BIO_meth_set_read_ex(method, read_unread);
        BIO_meth_set_write_ex(method, write_wire);
        BIO_meth_set_ctrl(method, control);
    }
    BIO *bio = method ? BIO_new(method) : NULL;
    if (bio)
        BIO_set_data(bio, session);
    return bio;
}

struct tls_session *tls_session_new(struct tls_server *server, struct buffer *wire)
{
    struct tls_session *session = xmalloc(sizeof *session);
    *session = (struct tls_session){.ssl = SSL_new((SSL_CTX *)server), .wire = wire};
    BIO *bio = new_bio(session);
    if (!session->ssl || !bio) /* only for lack of memory */
        abort();
    SSL_set_bio(session->ssl, bio, bio);
    SSL_set_accept_state(session->ssl);
    return session;
}

bool tls_session_receive(struct tls_session *session, const uint8_t *data, size_t size,
                         bool (*deliver)(void *context, const uint8_t *data, size_t size), void *context)
{
    uint8_t plain[SSL3_RT_MAX_PLAIN_LENGTH];
    session->unread = data;
    session->unread_size = size;
    bool taken = true;
    ERR_clear_error();
    for (size_t length = 0; taken && SSL_read_ex(session->ssl, plain, sizeof plain, &length);) {
        taken = deliver(context, plain, length);
        explicit_bzero(plain, length);
    }
    session->unread_size = 0;
    bool goes_on = taken && SSL_get_error(session->ssl, 0) == SSL_ERROR_WANT_READ;
    ERR_clear_error();
    return goes_on;
}

bool tls_session_is_open(const struct tls_session *session)
{
    return SSL_is_init_finished(session->ssl);
}

bool tls_session_send(struct tls_session *session, const uint8_t *data, size_t size)
{
    return SSL_write_ex(session->ssl, data, size, &size);
}

char *tls_session_peer_name(const struct tls_session *session)
{
    const X509 *certificate = SSL_get0_peer_certificate(session->ssl);
    const X509_NAME *subject = certificate ? X509_get_subject_name(certificate) : NULL;
    int index = subject ? X509_NAME_get_index_by_NID(subject, NID_commonName, -1) : -1;
    unsigned char *text = NULL;
    int length =
        index < 0 ? -1
                  : ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    char *name =
        length > 0 && !memchr(text, '\0', (size_t)length) ? xstrndup((char *)text, (size_t)length) : NULL;
    OPENSSL_free(text);
    return name;
}

void tls_session_free(struct tls_session *session)
{
    if (session)
        SSL_free(session->ssl);
    free(session);
}
