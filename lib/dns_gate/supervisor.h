/* Runs a pool's DNS gate as a child process, and starts it again when it dies. Meanwhile look-ups wait in the
 * sockets, which stay open here. */
#pragma once

#include <warmcell/host.h>

#include "lib/dns_gate/protocol.h"
#include "lib/dns_gate/sockets.h"

struct supervisor_setup {
    const struct warmcell_host *host;
    const char *program;
    const char *resolver; /* NULL for the host's; it outlives the supervisor */
    unsigned rate;        /* look-ups a second, for each link */
    /* Gets each request, and calls supervisor_answer(), at once or later. Nothing in a request can be
     * trusted. */
    void (*judge)(void *context, const struct gate_message *request);
    void *context;
};

/* Blocks until the gate has given up its privileges. NULL on failure. */
struct supervisor *supervisor_start(const struct supervisor_setup *setup, struct error *err);
/* Remove its links first. Accepts NULL. */
void supervisor_stop(struct supervisor *supervisor);

/* The sockets stay the caller's, and open until the link is removed. */
void supervisor_add(struct supervisor *supervisor, uint32_t link, bool has_ipv6,
                    const struct gate_sockets *sockets);
void supervisor_remove(struct supervisor *supervisor, uint32_t link);
void supervisor_answer(struct supervisor *supervisor, struct gate_message *answer);
