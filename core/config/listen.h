/* Where a manager listens: `listen` and `tls` in the `manager` group. */
#pragma once

#include "lib/base/strv.h"
#include "lib/rules/address.h"

struct tcp_address {
    char *text; /* ADDRESS:PORT, or NULL for none */
    struct address address;
    uint16_t port;
};

/* It takes "localhost" too. The caller frees the text, also after a failure. */
bool tcp_address_parse(struct tcp_address *result, const char *text);

struct remote_config {
    struct tcp_address listen; /* none when the manager serves only its own host */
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
