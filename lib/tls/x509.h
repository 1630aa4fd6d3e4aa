/* OpenSSL's certificates and keys, for the files of lib/tls/. */
#pragma once

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "lib/tls/identity.h"

#define DEFINE_CLEANUP(type) \
    static inline void type##_free_at(type **pointer) /* NOLINT(bugprone-macro-parentheses) */ \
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

struct x509_extension {
    int nid;
    const char *value; /* as in x509v3_config(5) */
};

struct x509_request {
    const char *name;
    const struct x509_extension *extensions; /* ends with a NULL value */
    int64_t lifetime;                        /* 0 for one that is valid at any time */
    X509 *issuer;                            /* both NULL for one that signs itself */
    EVP_PKEY *issuer_key;
};

/* Makes a P-256 key and its certificate. */
int x509_generate(struct identity *identity, const struct x509_request *request, struct error *err);
/* Adds OpenSSL's own reason to `what`. */
void x509_describe_failure(struct error *err, const char *what);
/* The first of its kind in PEM text, or NULL. */
X509 *x509_read(const char *pem);
EVP_PKEY *x509_read_key(const char *pem);
/* Else OpenSSL would ask the terminal about a PEM block that claims to be encrypted. */
int x509_no_password(char *buffer, int size, int writing, void *context);
