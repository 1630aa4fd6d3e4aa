#include "lib/kube/access.h"

#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#define ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"

static int read_service_account(struct access *access, const char *address, struct error *err)
{
    const char *port = getenv("KUBERNETES_SERVICE_PORT");
    access->server = xformat(strchr(address, ':') ? "https://[%s]:%s" : "https://%s:%s", address,
                             text_is_empty(port) ? "443" : port);
    access->authority.path = xstrdup(ACCOUNT "/ca.crt");
    access->token.path = xstrdup(ACCOUNT "/token");
    access->namespace = read_file(ACCOUNT "/namespace", 256, NULL);
    if (!access->namespace)
        return error_errno(err, "this pod has no service account token: cannot read " ACCOUNT "/namespace");
    access->namespace[strcspn(access->namespace, "\n")] = '\0';
    return 0;
}

static int read_any(struct access *found, const char *paths, const char *context, struct error *err)
{
    const char *in_cluster = getenv("KUBERNETES_SERVICE_HOST");
    const char *home = getenv("HOME");
    if (text_is_empty(paths))
        paths = getenv("KUBECONFIG");
    if (!text_is_empty(paths))
        return kubeconfig_read(found, paths, context, err);
    if (in_cluster && in_cluster[0] && text_is_empty(context))
        return read_service_account(found, in_cluster, err);
    autofree char *usual = text_is_empty(home) ? NULL : path_join(home, ".kube/config");
    if (usual && access(usual, F_OK) == 0)
        return kubeconfig_read(found, usual, context, err);
    return error_set(err, ENOENT,
                     "no cluster was found: run the manager in a pod, or name a kubeconfig with the option "
                     "`kubeconfig` or with KUBECONFIG");
}

int access_find(struct access *access, const struct warmcell_host *host, struct error *err)
{
    if (read_any(access, host->option_string(host, "kubeconfig"), host->option_string(host, "context"), err) <
        0)
        return error_result(err);
    const char *namespace = host->option_string(host, "namespace");
    if (namespace || !access->namespace) {
        free(access->namespace);
        access->namespace = xstrdup(namespace ? namespace : "default");
    }
    if (!is_dns_label(access->namespace))
        return error_set(err, EINVAL, "\"%s\" cannot be the name of a namespace", access->namespace);
    return 0;
}

void access_clear(struct access *access)
{
    struct credential *all[] = {&access->authority, &access->certificate, &access->key, &access->token};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
        free(all[i]->path);
        free_secret(all[i]->text);
    }
    free(access->server);
    free(access->server_name);
    free(access->proxy);
    free(access->namespace);
    strv_clear(&access->program);
    strv_clear(&access->program_env);
}
