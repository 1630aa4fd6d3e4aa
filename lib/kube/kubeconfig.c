/* A kubeconfig, read as kubectl reads it: of several files, the first that has a name or a value wins. */
#include <openssl/evp.h>
#include <unistd.h>

#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/kube/access.h"

/* Added to each file and to each entry that is found in one. Relative paths start there. */
#define FOLDER "warmcell-folder"

static json_t *read_files(const char *paths, struct error *err)
{
    json_auto_t *files = json_array();
    autofree char *copy = xstrdup(paths);
    for (char *rest = copy, *path = NULL; (path = strsep(&rest, ":"));) {
        if (strchr(paths, ':') && access(path, F_OK) < 0)
            continue;
        json_t *file = yaml_read(path, err);
        if (!file)
            return NULL;
        autofree char *absolute = path_absolute(path);
        autofree char *folder = path_parent(absolute);
        json_object_set_new(file, FOLDER, json_string_nocheck(folder));
        json_array_append_new(files, file);
    }
    return json_incref(files);
}

/* `kind` is "context", "cluster" or "user". */
static json_t *find(const json_t *files, const char *kind, const char *name, struct error *err)
{
    autofree char *plural = xformat("%ss", kind);
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        const json_t *list = DIG(file, plural);
        for (size_t at = 0; at < json_array_size(list); at++) {
            json_t *entry = DIG(json_array_get(list, at), kind);
            if (json_is_object(entry) && strcmp(DIG_TEXT(json_array_get(list, at), "name"), name) == 0) {
                json_object_set(entry, FOLDER, DIG(file, FOLDER));
                return entry;
            }
        }
    }
    error_fill(err, EINVAL, "it has no %s \"%s\"", kind, name);
    return NULL;
}

static char *text_of(const json_t *entry, const char *key)
{
    return DIG_TEXT(entry, key)[0] ? xstrdup(DIG_TEXT(entry, key)) : NULL;
}

static char *path_of(const json_t *entry, const char *key)
{
    return DIG_TEXT(entry, key)[0] ? path_from(DIG_TEXT(entry, FOLDER), DIG_TEXT(entry, key)) : NULL;
}

/* KEY-data in base64, or else the file KEY. */
static int read_pem(struct credential *credential, const json_t *entry, const char *key, struct error *err)
{
    autofree char *data_key = xformat("%s-data", key);
    autofree char *encoded = text_of(entry, data_key);
    if (!encoded) {
        credential->path = path_of(entry, key);
        return credential->path && access(credential->path, R_OK) < 0
                   ? error_errno(err, "%s: cannot read %s", key, credential->path)
                   : 0;
    }
    size_t length = 0;
    for (const char *at = encoded; *at; at++)
        if (!strchr(" \r\n", *at))
            encoded[length++] = *at;
    credential->text = xcalloc(length + 1, 1);
    if (EVP_DecodeBlock((unsigned char *)credential->text, (unsigned char *)encoded, (int)length) < 0)
        return error_set(err, EINVAL, "%s is not base64", data_key);
    return 0;
}

static int read_cluster(struct access *access, const json_t *cluster, struct error *err)
{
    const char *server = DIG_TEXT(cluster, "server");
    const char *skips = DIG_TEXT(cluster, "insecure-skip-tls-verify");
    if (!text_after(server, "https://"))
        return error_set(err, EINVAL, "the server \"%s\" must start with https://", server);
    if (skips[0] && strcasecmp(skips, "false") != 0)
        return error_set(err, EINVAL, "insecure-skip-tls-verify is refused; give a certificate-authority");
    access->server = xstrndup(server, strlen(server) - (server[strlen(server) - 1] == '/'));
    access->server_name = text_of(cluster, "tls-server-name");
    access->proxy = text_of(cluster, "proxy-url");
    return read_pem(&access->authority, cluster, "certificate-authority", err);
}

static int read_program(struct access *access, const json_t *user, struct error *err)
{
    const json_t *exec = DIG(user, "exec");
    const char *command = DIG_TEXT(exec, "command");
    autofree char *named =
        strchr(command, '/') ? path_from(DIG_TEXT(user, FOLDER), command) : xstrdup(command);
    autofree char *program = command[0] ? path_find_program(named) : NULL;
    if (!program)
        return error_set(err, ENOENT, "the program \"%s\", which gives its credentials, was not found",
                         named);
    strv_add(&access->program, program);
    for (size_t i = 0; i < json_array_size(DIG(exec, "args")); i++)
        strv_add(&access->program, json_string_or_empty(json_array_get(DIG(exec, "args"), i)));

    strv_extend(&access->program_env, (const char *const *)environ);
    for (size_t i = 0; i < json_array_size(DIG(exec, "env")); i++) {
        const json_t *variable = json_array_get(DIG(exec, "env"), i);
        autofree char *pair = xformat("%s=%s", DIG_TEXT(variable, "name"), DIG_TEXT(variable, "value"));
        strv_set_pair(&access->program_env, pair);
    }
    json_auto_t *info = json_pack("{ss ss s{sb}}", "apiVersion", DIG_TEXT(exec, "apiVersion"), "kind",
                                  "ExecCredential", "spec", "interactive", false);
    autofree char *text = json_dumps(info, JSON_COMPACT);
    autofree char *pair = xformat("KUBERNETES_EXEC_INFO=%s", text);
    strv_set_pair(&access->program_env, pair);
    return 0;
}

static int read_user(struct access *access, const json_t *user, struct error *err)
{
    /* To pass over one of these would be to act as somebody else than the file says. */
    static const char *const unsupported[] = {"auth-provider", "username", "as", "as-groups"};
    for (size_t i = 0; i < ARRAY_SIZE(unsupported); i++)
        if (DIG(user, unsupported[i]) && !json_is_null(DIG(user, unsupported[i])))
            return error_set(err, ENOTSUP, "\"%s\" is not supported; use a token, a certificate or exec",
                             unsupported[i]);
    if (json_is_object(DIG(user, "exec")))
        return read_program(access, user, err);
    access->token = (struct credential){path_of(user, "tokenFile"), text_of(user, "token")};
    if (read_pem(&access->certificate, user, "client-certificate", err) < 0)
        return error_result(err);
    return read_pem(&access->key, user, "client-key", err);
}

int kubeconfig_read(struct access *access, const char *paths, const char *context, struct error *err)
{
    json_auto_t *files = read_files(paths, err);
    if (!files)
        return error_wrap(err, "kubeconfig");
    for (size_t i = 0; text_is_empty(context) && i < json_array_size(files); i++)
        context = DIG_TEXT(json_array_get(files, i), "current-context");
    if (text_is_empty(context))
        return error_set(err, EINVAL, "kubeconfig %s has no current-context; set the option `context`",
                         paths);

    const json_t *chosen = find(files, "context", context, err);
    const json_t *cluster = chosen ? find(files, "cluster", DIG_TEXT(chosen, "cluster"), err) : NULL;
    const json_t *user = cluster ? find(files, "user", DIG_TEXT(chosen, "user"), err) : NULL;
    if (!user || read_cluster(access, cluster, err) < 0 || read_user(access, user, err) < 0)
        return error_wrap(err, "kubeconfig %s", paths);
    access->namespace = text_of(chosen, "namespace");
    return 0;
}
