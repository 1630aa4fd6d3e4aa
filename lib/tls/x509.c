#include "lib/tls/x509.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "lib/base/clock.h"
#include "lib/base/random.h"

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

/* It starts a day ago, for hosts whose clocks are behind. */
static bool set_validity(X509 *certificate, int64_t lifetime)
{
    if (!lifetime)
        return ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z") &&
               ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z");
    return X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY / SECOND) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), lifetime / SECOND);
}

static bool add_extensions(X509 *certificate, const struct x509_request *request)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, request->issuer ? request->issuer : certificate, certificate, NULL, NULL, 0);
    for (const struct x509_extension *at = request->extensions; at->value; at++) {
        scoped(X509_EXTENSION) *extension = X509V3_EXT_conf_nid(NULL, &context, at->nid, at->value);
        if (!extension || !X509_add_ext(certificate, extension, -1))
            return false;
    }
    return true;
}

static bool fill_certificate(X509 *certificate, EVP_PKEY *key, const struct x509_request *request)
{
    uint64_t serial = 0;
    random_bytes(&serial, sizeof serial);
    X509_NAME *subject = X509_get_subject_name(certificate);
    return X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial >> 1 | 1) &&
           set_validity(certificate, request->lifetime) &&
           X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (const unsigned char *)request->name, -1,
                                      -1, 0) &&
           X509_set_issuer_name(certificate,
                                request->issuer ? X509_get_subject_name(request->issuer) : subject) &&
           set_public_key(certificate, key) && add_extensions(certificate, request) &&
           X509_sign(certificate, request->issuer ? request->issuer_key : key, EVP_sha256()) > 0;
}

static char *text_of(BIO *memory)
{
    char *data = NULL;
    long length = BIO_get_mem_data(memory, &data);
    return xstrndup(data, (size_t)length);
}

void x509_describe_failure(struct error *err, const char *what)
{
    char reason[256];
    ERR_error_string_n(ERR_get_error(), reason, sizeof reason);
    ERR_clear_error();
    error_fill(err, EIO, "%s: %s", what, reason);
}

int x509_generate(struct identity *identity, const struct x509_request *request, struct error *err)
{
    scoped(EVP_PKEY) *key = EVP_EC_gen("P-256");
    scoped(X509) *certificate = X509_new();
    scoped(BIO) *certificate_pem = BIO_new(BIO_s_mem());
    scoped(BIO) *key_pem = BIO_new(BIO_s_secmem());
    if (!key || !certificate || !certificate_pem || !key_pem ||
        !fill_certificate(certificate, key, request) || !PEM_write_bio_X509(certificate_pem, certificate) ||
        !PEM_write_bio_PrivateKey_traditional(key_pem, key, NULL, NULL, 0, NULL, NULL)) {
        x509_describe_failure(err, "cannot make a TLS key");
        return error_result(err);
    }
    *identity = (struct identity){.certificate = text_of(certificate_pem), .private_key = text_of(key_pem)};
    return 0;
}

int x509_no_password(char *buffer, int size, int writing, void *context)
{
    (void)buffer, (void)size, (void)writing, (void)context;
    return -1;
}

X509 *x509_read(const char *pem)
{
    scoped(BIO) *input = BIO_new_mem_buf(pem, -1);
    X509 *certificate = PEM_read_bio_X509(input, NULL, x509_no_password, NULL);
    ERR_clear_error();
    return certificate;
}

EVP_PKEY *x509_read_key(const char *pem)
{
    scoped(BIO) *input = BIO_new_mem_buf(pem, -1);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, x509_no_password, NULL);
    ERR_clear_error();
    return key;
}
