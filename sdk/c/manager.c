/* Finding a manager, and calling it. */
#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/path.h"
#include "lib/base/places.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/base/unix_socket.h"
#include "sdk/c/internal.h"

enum {
    LARGEST_RESPONSE = 256 << 20
};

const char *warmcell_version(void)
{
    return WARMCELL_VERSION;
}

static const char *named_address(const char *address)
{
    const char *named = address ? address : secure_getenv("WARMCELL_MANAGER");
    return address || !text_is_empty(named) ? named : NULL;
}

bool control_is_named(const char *address)
{
    return named_address(address);
}

static int probe(const char *path, struct error *err)
{
    autoclose int fd = unix_connect(path, err);
    return fd >= 0 || fd == -EAGAIN ? 0 : fd; /* a full backlog is a manager too */
}

static char *locate_default(struct warmcell_error *error)
{
    struct error err;
    autofree char *folder = place_runtime_folder();
    autofree char *own = path_join(folder, MANAGER_SOCKET_NAME);
    /* Checked, because it may be in /tmp, where another user could pose as our manager. */
    if (place_check_own(folder, &err) == 0 && probe(own, &err) == 0)
        return xformat("unix:%s", own);
    if (probe(SYSTEM_RUNTIME_FOLDER "/" MANAGER_SOCKET_NAME, &err) == 0)
        return xstrdup("unix:" SYSTEM_RUNTIME_FOLDER "/" MANAGER_SOCKET_NAME);

    if (err.code == EACCES) {
        client_error(error, WARMCELL_ERROR_NO_MANAGER, "%s; join the group \"warmcell\" to use that manager",
                     err.text);
        client_set_reason(error, "denied");
    } else {
        client_error(error, WARMCELL_ERROR_NO_MANAGER,
                     "no manager listens on %s; start one with `warmcell serve`, or name one with --manager "
                     "or WARMCELL_MANAGER",
                     own);
    }
    return NULL;
}

static bool is_tcp_address(const char *text)
{
    const char *colon = strrchr(text, ':');
    char *end = NULL;
    unsigned long port = colon && isdigit((unsigned char)colon[1]) ? strtoul(colon + 1, &end, 10) : 0;
    if (!port || port > UINT16_MAX || *end || colon == text)
        return false;
    return text[0] == '[' ? colon[-1] == ']' : text + strcspn(text, ":/ ") == colon;
}

char *control_locate(const char *address, struct warmcell_error *error)
{
    const char *named = named_address(address);
    if (!named)
        return locate_default(error);

    const char *path = named[0] == '/' ? named : unix_target_path(named);
    if (!path && is_tcp_address(named))
        return xstrdup(named);
    if (text_is_empty(path)) {
        client_error(error, WARMCELL_ERROR_NO_MANAGER,
                     "\"%s\" is not a manager's address: write unix:PATH or HOST:PORT", named);
        return NULL;
    }
    struct error err;
    autofree char *absolute = path_absolute(path);
    if (probe(absolute, &err) == 0)
        return xformat("unix:%s", absolute);
    client_error(error, WARMCELL_ERROR_NO_MANAGER, "cannot reach the manager: %s; %s", err.text,
                 err.code == EACCES ? "only its own user, root and the group \"warmcell\" may use it"
                                    : "is `warmcell serve` running?");
    return NULL;
}

warmcell_manager *manager_new(const char *address, const char *tls_dir)
{
    warmcell_manager *manager = xmalloc(sizeof *manager);
    *manager = (warmcell_manager){.references = 1, .address = xstrdup(address), .keys = keys_new()};
    const char *folder = tls_dir ? tls_dir : secure_getenv("WARMCELL_TLS_DIR");
    if (!unix_target_path(address) && !text_is_empty(folder))
        manager->tls_dir = path_absolute(folder);
    return manager;
}

char *manager_host(const warmcell_manager *manager)
{
    const char *colon = unix_target_path(manager->address) ? NULL : strrchr(manager->address, ':');
    return colon ? xstrndup(manager->address, (size_t)(colon - manager->address)) : NULL;
}

warmcell_manager *manager_share(warmcell_manager *manager)
{
    atomic_fetch_add(&manager->references, 1);
    return manager;
}

/* The files are read for each connection, so that a certificate can be renewed under a running client. */
static struct rpc_client *connect_to(const warmcell_manager *manager, struct error *err)
{
    const char *path = unix_target_path(manager->address);
    if (path)
        return rpc_client_unix(path, LARGEST_RESPONSE, err);
    autotls struct tls_files files = {0};
    if (!manager->tls_dir)
        error_fill(err, EINVAL,
                   "it takes a client certificate; set WARMCELL_TLS_DIR to a folder from `warmcell certs`");
    else if (tls_files_read(&files, manager->tls_dir, TLS_CLIENT, err) == 0)
        return rpc_client_tls(manager->address, &files, LARGEST_RESPONSE);
    return NULL;
}

/* A client that has failed is dropped, because libgrpc's would back off while nobody polls it, and go on
 * failing after the manager was back. */
struct rpc_client *manager_borrow(warmcell_manager *manager, struct rpc_status *status)
{
    struct error err = {0};
    struct rpc_client *client = atomic_exchange(&manager->idle, NULL);
    if (!client)
        client = connect_to(manager, &err);
    if (!client) {
        *status = (struct rpc_status){.code = RPC_UNAVAILABLE};
        memcpy(status->text, err.text, sizeof status->text);
    }
    return client;
}

void manager_return(warmcell_manager *manager, struct rpc_client *client, const struct rpc_status *status)
{
    rpc_client_free(status->code == RPC_UNAVAILABLE ? client : atomic_exchange(&manager->idle, client));
}

int warmcell_manager_open_tls(const char *address, const char *tls_dir, warmcell_manager **manager,
                              struct warmcell_error *error)
{
    autofree char *located = control_locate(address, error);
    *manager = located ? manager_new(located, tls_dir) : NULL;
    if (!located)
        return WARMCELL_ERROR_NO_MANAGER;
    (*manager)->may_restart = unix_target_path(located); /* a socket has been tried */
    return 0;
}

int warmcell_manager_open(const char *address, warmcell_manager **manager, struct warmcell_error *error)
{
    return warmcell_manager_open_tls(address, NULL, manager, error);
}

void warmcell_manager_close(warmcell_manager *manager)
{
    if (!manager || atomic_fetch_sub(&manager->references, 1) > 1)
        return;
    rpc_client_free(manager->idle);
    keys_free(manager->keys);
    free(manager->address);
    free(manager->tls_dir);
    free(manager);
}

static void *call_once(warmcell_manager *manager, const struct rpc_method *method, const void *request,
                       int64_t timeout, struct rpc_status *status)
{
    struct rpc_client *client = manager_borrow(manager, status);
    void *response = client ? rpc_unary(client, method, request, timeout, status) : NULL;
    manager_return(manager, client, status);
    return response;
}

void *control_call(warmcell_manager *manager, const struct rpc_method *method, const void *request,
                   int64_t timeout, struct warmcell_error *error)
{
    struct rpc_status status;
    int64_t started = clock_now();
    void *response = call_once(manager, method, request, timeout, &status);
    /* The idle connection may have been to a manager that has since restarted. A claim has its own way to
     * repeat. */
    if (status.code == RPC_UNAVAILABLE && method != &RPC_CLAIM)
        response = call_once(manager, method, request, timeout, &status);
    if (response || status.reason[0])
        manager->may_restart = true;
    if (response)
        return response;

    if (status.code == RPC_UNAVAILABLE && !status.reason[0])
        client_error(error, WARMCELL_ERROR_NO_MANAGER, "cannot reach the manager at %s: %s", manager->address,
                     status.text);
    else if (status.code == RPC_DEADLINE_EXCEEDED && clock_now() - started >= timeout - 10 * MILLISECOND)
        client_error(error, WARMCELL_ERROR_TIMED_OUT, "the manager at %s did not answer within %s",
                     manager->address, format_duration(timeout).text);
    else
        client_refused(&status, error);
    return NULL;
}

void control_mark_private(warmcell_manager *manager)
{
    manager->is_private = true;
}
