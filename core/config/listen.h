/* Where a manager listens: `listen` and `tls` in the `manager` group. */
#pragma once

#include "base/strv.h"
#include "rules/address.h"

struct remote_config {
    char *listen; /* HOST:PORT; NULL when the manager serves only its own host */
    struct address address;
    uint16_t port;
    char *tls_dir;
    struct strv operators; /* names in clients' certificates */
};

struct place;
struct config_setting_t;

/* `manager` may be NULL. `*socket_path` stays NULL when `listen` has only a TCP address. Relative paths start
 * at `folder`. */
int listen_config_read(char **socket_path, struct remote_config *remote, const struct place *place,
                       const struct config_setting_t *manager, const char *folder);
void remote_config_clear(struct remote_config *remote);
