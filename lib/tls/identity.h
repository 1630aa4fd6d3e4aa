/* TLS identities: a P-256 key with a self-signed certificate. Peers pin the certificate; there is no CA. */
#pragma once

#include <stdbool.h>

#include "lib/base/error.h"

/* Every sandbox has this name. Its certificate, not its name, tells it from the others. */
#define SANDBOX_SERVER_NAME "sandbox.warmcell"

enum {
    MAX_CERTIFICATE_SIZE = 8192
};

/* Both PEM. */
struct identity {
    char *certificate;
    char *private_key;
};

/* For a program that must not take settings or modules from the file system that it runs in. Call it first.
 */
void identity_ignore_system_config(void);

int identity_generate(struct identity *identity, const char *name, struct error *err);
void identity_clear(struct identity *identity);

struct fingerprint {
    unsigned char sha256[32];
};

/* Of the first certificate in `pem`. False when there is none, or its key is not P-256. */
bool certificate_fingerprint(const char *pem, struct fingerprint *fingerprint);
bool certificate_matches(const char *pem, const struct fingerprint *pin);

struct secret_hash {
    char text[65];
};

/* SHA-256, in hex. It has no salt, so it is for secrets that are random. */
struct secret_hash secret_hash(const void *secret, size_t size);
/* Takes the same time wherever they differ. */
bool secrets_equal(const char *left, const char *right);
