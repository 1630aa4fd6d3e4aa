/* The folder of a manager that listens on TCP, or of one of its clients: ca.crt, tls.crt and tls.key. */
#pragma once

#include "lib/tls/identity.h"

/* Every manager has this name. Its CA, not its name, tells it from the others. */
#define MANAGER_SERVER_NAME "manager.warmcell"

enum tls_role {
    TLS_SERVER,
    TLS_CLIENT,
};

/* All PEM. */
struct tls_files {
    char *authority;
    struct identity identity;
};

/* It checks that the files can serve in that role, since a handshake that fails does not say why. */
int tls_files_read(struct tls_files *files, const char *folder, enum tls_role role, struct error *err);
/* Makes the folder, for this user alone. */
int tls_files_write(const struct tls_files *files, const char *folder, struct error *err);
void tls_files_clear(struct tls_files *files);
#define autotls __attribute__((cleanup(tls_files_clear)))
