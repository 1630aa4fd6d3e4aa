#include "rpc/identity.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/random.h"

#define DEFINE_CLEANUP(type) \
    static void type##_free_at(type **pointer) /* NOLINT(bugprone-macro-parentheses) */ \
    { \
        type##_free(*pointer); \
    }
#define scoped(type) __attribute__((cleanup(type##_free_at))) type

DEFINE_CLEANUP(BIO)
DEFINE_CLEANUP(EVP_PKEY)
DEFINE_CLEANUP(SSL)
DEFINE_CLEANUP(SSL_CTX)
DEFINE_CLEANUP(X509)
DEFINE_CLEANUP(X509_EXTENSION)

void identity_ignore_system_config(void)
{
    OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

static bool add_extension(X509 *certificate, int nid, const char *value)
{
    scoped(X509_EXTENSION) *extension = X509V3_EXT_conf_nid(NULL, NULL, nid, value);
    return extension && X509_add_ext(certificate, extension, -1);
}

/* X509_set_pubkey() would encode the key and decode it again, which takes OpenSSL 3.0 longer than all the
 * rest. */
static bool set_public_key(X509 *certificate, const EVP_PKEY *key)
{
    unsigned char *point = NULL;
    size_t length = EVP_PKEY_get1_encoded_public_key((EVP_PKEY *)key, &point);
    if (length &&
        X509_PUBKEY_set0_param(X509_get_X509_PUBKEY(certificate), OBJ_nid2obj(NID_X9_62_id_ecPublicKey),
                               V_ASN1_OBJECT, OBJ_nid2obj(NID_X9_62_prime256v1), point, (int)length))
        return true;
    OPENSSL_free(point);
    return false;
}

/* It is valid at any time: the lease bounds its use, and the clocks of two hosts need not agree. */
static bool fill_certificate(X509 *certificate, EVP_PKEY *key, const char *name)
{
    uint64_t serial = 0;
    random_bytes(&serial, sizeof serial);
    autofree char *alternative = xformat("DNS:%s", name);
    X509_NAME *subject = X509_get_subject_name(certificate);
    return X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial >> 1 | 1) &&
           ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z") &&
           ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") &&
           X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (const unsigned char *)name, -1, -1, 0) &&
           X509_set_issuer_name(certificate, subject) && set_public_key(certificate, key) &&
           add_extension(certificate, NID_basic_constraints, "critical,CA:FALSE") &&
           add_extension(certificate, NID_subject_alt_name, alternative) &&
           X509_sign(certificate, key, EVP_sha256()) > 0;
}

static char *text_of(BIO *memory)
{
    char *data = NULL;
    long length = BIO_get_mem_data(memory, &data);
    return xstrndup(data, (size_t)length);
}

int identity_generate(struct identity *identity, const char *name, struct error *err)
{
    scoped(EVP_PKEY) *key = EVP_EC_gen("P-256");
    scoped(X509) *certificate = X509_new();
    scoped(BIO) *certificate_pem = BIO_new(BIO_s_mem());
    scoped(BIO) *key_pem = BIO_new(BIO_s_secmem());
    if (!key || !certificate || !certificate_pem || !key_pem || !fill_certificate(certificate, key, name) ||
        !PEM_write_bio_X509(certificate_pem, certificate) ||
        !PEM_write_bio_PrivateKey_traditional(key_pem, key, NULL, NULL, 0, NULL, NULL)) {
        char reason[256];
        ERR_error_string_n(ERR_get_error(), reason, sizeof reason);
        ERR_clear_error();
        return error_set(err, EIO, "cannot make a TLS key: %s", reason);
    }
    *identity = (struct identity){.certificate = text_of(certificate_pem), .private_key = text_of(key_pem)};
    return 0;
}

void identity_clear(struct identity *identity)
{
    free(TAKE(identity->certificate));
    free_secret(TAKE(identity->private_key));
}

/* Else OpenSSL would ask the terminal about a PEM block that claims to be encrypted. */
static int no_password(char *buffer, int size, int writing, void *context)
{
    (void)buffer, (void)size, (void)writing, (void)context;
    return -1;
}

/* A pin needs no parsing, which is slow; the handshake does that. This is how DER says "an EC key on P-256".
 */
bool certificate_fingerprint(const char *pem, struct fingerprint *fingerprint)
{
    static const char p256[] =
        "\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
    scoped(BIO) *input = strlen(pem) <= MAX_CERTIFICATE_SIZE ? BIO_new_mem_buf(pem, -1) : NULL;
    unsigned char *der = NULL;
    long length = 0;
    bool usable = input &&
                  PEM_bytes_read_bio(&der, &length, NULL, PEM_STRING_X509, input, no_password, NULL) &&
                  memmem(der, (size_t)length, p256, sizeof p256 - 1) &&
                  EVP_Digest(der, (size_t)length, fingerprint->sha256, NULL, EVP_sha256(), NULL);
    OPENSSL_free(der);
    ERR_clear_error();
    return usable;
}

static int accept_any(int verified, X509_STORE_CTX *store)
{
    (void)verified, (void)store;
    return 1;
}

static void shake_hands(SSL_CTX *context)
{
    scoped(SSL) *client = SSL_new(context);
    scoped(SSL) *server = SSL_new(context);
    BIO *client_end = NULL;
    BIO *server_end = NULL;
    if (!client || !server || !BIO_new_bio_pair(&client_end, 0, &server_end, 0))
        return;
    SSL_set_bio(client, client_end, client_end);
    SSL_set_bio(server, server_end, server_end);
    for (int flight = 0; flight < 2; flight++) {
        SSL_connect(client);
        SSL_accept(server);
    }
}

void identity_rehearse(const struct identity *identity)
{
    certificate_fingerprint(identity->certificate, &(struct fingerprint){{0}});

    scoped(BIO) *certificate_pem = BIO_new_mem_buf(identity->certificate, -1);
    scoped(BIO) *key_pem = BIO_new_mem_buf(identity->private_key, -1);
    scoped(X509) *certificate = PEM_read_bio_X509(certificate_pem, NULL, no_password, NULL);
    scoped(EVP_PKEY) *key = PEM_read_bio_PrivateKey(key_pem, NULL, no_password, NULL);
    scoped(SSL_CTX) *context = SSL_CTX_new(TLS_method());
    if (context && SSL_CTX_use_certificate(context, certificate) && SSL_CTX_use_PrivateKey(context, key)) {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, accept_any);
        shake_hands(context);
    }
    ERR_clear_error();
}

bool secrets_equal(const char *left, const char *right)
{
    return strlen(left) == strlen(right) && CRYPTO_memcmp(left, right, strlen(left)) == 0;
}
