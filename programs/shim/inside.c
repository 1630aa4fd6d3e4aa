#include "programs/shim/inside.h"

#include <unistd.h>

#include "lib/base/path.h"
#include "lib/base/tcp_socket.h"
#include "lib/base/unix_socket.h"
#include "lib/channel/frame.h"
#include "programs/guest/boot/container.h"
#include "programs/guest/start.h"
#include "programs/shim/lifeline.h"
#include "programs/shim/shim.h"

static int listen_on_port(uint64_t port, struct error *err)
{
    int fd = tcp_listen_exclusively((uint16_t)port);
    return fd < 0 ? error_errno(err, "cannot listen on port %u", (unsigned)port) : fd;
}

/* The folder's own mode keeps commands out. */
static int listen_in_folder(const struct settings *settings, const char *name, struct error *err)
{
    autofree char *path = path_join(settings->socket_dir, name);
    return unix_listen(path, 0755, (gid_t)-1, err);
}

static int open_listeners(struct shim_setup *setup, const struct settings *settings, struct error *err)
{
    if (!settings->socket_dir && !(settings->port && settings->bootstrap_port))
        return error_set(err, EINVAL, "it needs --socket-dir, or --port and --bootstrap-port");
    setup->bootstrap = settings->bootstrap_port ? listen_on_port(settings->bootstrap_port, err)
                                                : listen_in_folder(settings, "bootstrap.sock", err);
    if (setup->bootstrap < 0 ||
        (settings->socket_dir && (setup->listeners[0] = listen_in_folder(settings, "data.sock", err)) < 0) ||
        (settings->port && (setup->listeners[1] = listen_on_port(settings->port, err)) < 0))
        return error_result(err);
    return 0;
}

/* Returns the shim's end of the channel. */
static int start_guest(const struct settings *settings, struct error *err)
{
    int ends[2];
    pid_t guest = channel_make(ends) < 0 ? -1 : fork();
    if (guest < 0)
        return error_errno(err, "cannot start the guest");
    if (guest == 0) {
        dup2(ends[1], STDIN_FILENO);
        guest_start(settings);
    }
    close(ends[1]);
    return ends[0];
}

/* All paths are opened before the guest changes the root, and no key is in memory before the guest is forked.
 */
static int serve(struct settings *settings, struct error *err)
{
    static struct secret secret;
    struct shim_setup setup = {
        .place = SHIM_INSIDE, .id = settings->id, .listeners = {-1, -1}, .signaller = -1};
    if ((settings->in_container && container_enter(settings, err) < 0) ||
        (settings->lifeline_port && lifeline_accept(settings, err) < 0))
        return error_result(err);
    setup.lifeline = settings->lifeline;

    autoclose int secret_file = settings->secret_path ? secret_open(settings->secret_path, err) : -1;
    if ((settings->secret_path && secret_file < 0) || open_listeners(&setup, settings, err) < 0 ||
        (setup.channel = start_guest(settings, err)) < 0)
        return error_result(err);
    if (secret_file >= 0 && secret_read(setup.secret = &secret, secret_file, settings->secret_path, err) < 0)
        return error_result(err);
    close_at(&secret_file);
    return shim_run(&setup, err);
}

int inside_run(char **argv, struct error *err)
{
    static struct settings settings;
    closefrom(STDERR_FILENO + 1);
    if (settings_parse(&settings, argv, err) < 0)
        return error_result(err);
    if (settings.install_path)
        return container_install(settings.install_path, err);
    return settings.prepared_etc ? container_prepare(&settings, err) : serve(&settings, err);
}
