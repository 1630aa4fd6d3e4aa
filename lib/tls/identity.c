#include "lib/tls/identity.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#include "lib/tls/x509.h"

void identity_ignore_system_config(void)
{
    OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

/* It is valid at any time: the lease bounds its use, and the clocks of two hosts need not agree. */
int identity_generate(struct identity *identity, const char *name, struct error *err)
{
    autofree char *alternative = xformat("DNS:%s", name);
    const struct x509_extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"}, {NID_subject_alt_name, alternative}, {0}};
    return x509_generate(identity, &(struct x509_request){.name = name, .extensions = extensions}, err);
}

void identity_clear(struct identity *identity)
{
    free(TAKE(identity->certificate));
    free_secret(TAKE(identity->private_key));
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
                  PEM_bytes_read_bio(&der, &length, NULL, PEM_STRING_X509, input, x509_no_password, NULL) &&
                  memmem(der, (size_t)length, p256, sizeof p256 - 1) &&
                  EVP_Digest(der, (size_t)length, fingerprint->sha256, NULL, EVP_sha256(), NULL);
    OPENSSL_clear_free(der, (size_t)length); /* a manager keeps no certificate */
    ERR_clear_error();
    return usable;
}

bool certificate_matches(const char *pem, const struct fingerprint *pin)
{
    struct fingerprint seen;
    return certificate_fingerprint(pem, &seen) && memcmp(&seen, pin, sizeof seen) == 0;
}

bool secrets_equal(const char *left, const char *right)
{
    return strlen(left) == strlen(right) && CRYPTO_memcmp(left, right, strlen(left)) == 0;
}

struct secret_hash secret_hash(const void *secret, size_t size)
{
    unsigned char digest[32];
    struct secret_hash hash;
    if (!EVP_Digest(secret, size, digest, NULL, EVP_sha256(), NULL))
        abort();
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hash.text + 2 * i, 3, "%02x", digest[i]);
    return hash;
}
