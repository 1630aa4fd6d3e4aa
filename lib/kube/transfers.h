/* libcurl's transfers, run on the host's loop. */
#pragma once

#include <curl/curl.h>
#include <warmcell/host.h>

#include "lib/base/error.h"

struct transfers {
    const struct warmcell_host *host;
    /* With a handle's CURLOPT_PRIVATE. It is never called from inside libcurl, or from transfers_add(). */
    void (*ended)(void *private, CURLcode result);
    CURLM *multi; /* NULL until the first is added */
    int sockets;  /* an epoll set */
    warmcell_handle watch, timer;
};

int transfers_add(struct transfers *transfers, CURL *easy, struct error *err);
/* Each handle is removed by its owner, whether it has ended or not. */
void transfers_remove(struct transfers *transfers, CURL *easy);
void transfers_clear(struct transfers *transfers);
