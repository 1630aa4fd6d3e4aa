/* Where the API server is, and how to prove who we are: from a kubeconfig, or from the pod that we run in. */
#pragma once

#include <warmcell/host.h>

#include "lib/base/strv.h"
#include "lib/kube/document.h"

/* A file, which is read at each use so that it can be rotated; or else the text itself. Both may be NULL. */
struct credential {
    char *path;
    char *text;
};

struct access {
    char *server;      /* https://..., with no final slash */
    char *server_name; /* the name in its certificate, if that is another */
    char *proxy;
    char *namespace;
    struct credential authority, certificate, key, token;
    /* A program that prints credentials, as the kubeconfigs of most clouds name one. */
    struct strv program, program_env;
};

#define ACCESS_OPTIONS \
    {.name = "namespace", \
     .type = WARMCELL_OPTION_STRING, \
     .help = "where the pods are; by default the context's, or the manager's own"}, \
        {.name = "kubeconfig", \
         .type = WARMCELL_OPTION_STRING, \
         .help = "a file; by default KUBECONFIG, else the pod's service account, else ~/.kube/config"}, \
    { \
        .name = "context", .type = WARMCELL_OPTION_STRING, \
        .help = "in the kubeconfig; by default its current one" \
    }

/* Reads those options, and the files that they lead to. Clear `access` after a failure too. */
int access_find(struct access *access, const struct warmcell_host *host, struct error *err);
void access_clear(struct access *access);

/* kubeconfig.c: `paths` is a list with colons between, and `context` may be NULL. */
int kubeconfig_read(struct access *access, const char *paths, const char *context, struct error *err);

/* login.c */

/* Runs the program, which blocks, and returns the `status` of its answer. */
json_t *login_run(const struct access *access, const struct warmcell_host *host, struct error *err);
/* Takes the credentials from that. Returns when they are due for renewal, in UTC. */
int64_t login_take(struct access *access, const json_t *status);
