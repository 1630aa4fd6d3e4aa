#include "programs/guest/server.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "programs/guest/guest.h"
#include "programs/guest/routes.h"
#include "programs/guest/warm_up.h"

enum {
    LARGEST_REQUEST = 8 << 20
};

static bool admits(void *context, const char *certificate)
{
    return fuse_admits(&((const struct guest *)context)->fuse, certificate);
}

static void dispatch(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    rpc_loop_dispatch(poll->data);
}

static void tune_process(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    umask(0); /* file calls give exact modes */
    /* Mapping and faulting in memory is dear under gVisor, so buffers stay in one heap and are used again. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
}

/* The linker sends every call of bind() here. libgrpc insists on SO_REUSEADDR, and under gVisor a command
 * with that option could then bind the same port on the sandbox's own address, and take the connections that
 * come from other hosts. What counts there is the option at the time of the bind. */
int bind_exclusively(int fd, const struct sockaddr *name, socklen_t length) __asm__("__wrap_bind");
int bind_as_asked(int fd, const struct sockaddr *name, socklen_t length) __asm__("__real_bind");

int bind_exclusively(int fd, const struct sockaddr *name, socklen_t length)
{
    bool is_ip = name->sa_family == AF_INET || name->sa_family == AF_INET6;
    if (is_ip && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){0}, sizeof(int)) < 0)
        return -1;
    return bind_as_asked(fd, name, length);
}

/* Likewise for sched_getcpu(). libgrpc asks at every step, only to spread its locks, and under gVisor it is a
 * system call. */
int first_cpu(void) __asm__("__wrap_sched_getcpu");

int first_cpu(void)
{
    return 0;
}

static char *on_port(uint64_t port)
{
    return port ? xformat("[::]:%u", (unsigned)port) : NULL;
}

static char *on_socket(const struct settings *settings, const char *name)
{
    return settings->socket_dir ? xformat("unix:%s/%s.sock", settings->socket_dir, name) : NULL;
}

static int start_servers(struct guest *guest, struct secret *secret, struct rpc_loop *rpc, struct error *err)
{
    const struct settings *settings = guest->settings;
    autofree char *bootstrap =
        settings->bootstrap_port ? on_port(settings->bootstrap_port) : on_socket(settings, "bootstrap");
    if (fuse_arm(&guest->fuse, settings->id, bootstrap, settings->bootstrap_port ? secret : NULL,
                 &guest->loop, rpc, err) < 0)
        return error_result(err);
    secret_wipe(secret);

    autofree char *data = on_socket(settings, "data");
    autofree char *port = on_port(settings->port);
    const struct rpc_server_setup setup = {.routes = guest_routes,
                                           .context = guest,
                                           .largest_request = LARGEST_REQUEST,
                                           .listen = data,
                                           .also_listen = port,
                                           .identity = &guest->fuse.identity,
                                           .admits = admits};
    return rpc_server_start(rpc, &setup, err) ? 0 : error_result(err);
}

int server_run(const struct settings *settings, struct secret *secret, int init, struct error *err)
{
    static struct guest guest;
    static uv_poll_t rpc_events;
    tune_process();

    guest.settings = settings;
    guest.keepers.init = init;
    environment_init(&guest.environment, settings);
    guest.null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (guest.null < 0)
        return error_errno(err, "cannot open /dev/null");
    if (uv_loop_init(&guest.loop) < 0)
        return error_set(err, ENOMEM, "cannot make an event loop");
    if (roots_open(&guest.roots, &settings->file_roots, err) < 0)
        return error_result(err);

    if (shell_open(&guest.shell, &guest.loop, &guest.keepers, guest.null, settings->file_roots.items[0],
                   err) < 0)
        return error_result(err);
    struct rpc_loop *rpc = rpc_loop_new(err);
    if (!rpc || start_servers(&guest, secret, rpc, err) < 0 || warm_up(&guest, err) < 0)
        return error_result(err);
    uv_poll_init(&guest.loop, &rpc_events, rpc_loop_fd(rpc));
    uv_poll_start(&rpc_events, UV_READABLE, dispatch);
    rpc_events.data = rpc;

    if (write_all(STDOUT_FILENO, "ready\n", 6) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return error_errno(err, "cannot report to the manager");
    uv_run(&guest.loop, UV_RUN_DEFAULT);
    return error_set(err, EIO, "the event loop stopped");
}
