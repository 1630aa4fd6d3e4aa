#include "programs/guest/server.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "programs/guest/guest.h"
#include "programs/guest/routes.h"

enum {
    LARGEST_REQUEST = 8 << 20
};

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

/* The first shell proves that a command can start. */
static int await_first_shell(struct guest *guest, struct error *err)
{
    struct verdict verdict;
    if (shell_await_first(&guest->shell, &verdict) || verdict.kind == VERDICT_ENDED)
        return 0;
    return error_set(err, verdict.value, "%s: %s",
                     verdict.kind == VERDICT_BAD_DIRECTORY ? "the command user cannot enter the workdir"
                                                           : "cannot start a process as the command user",
                     strerror(verdict.value));
}

int server_run(const struct settings *settings, int channel, int init, struct error *err)
{
    static struct guest guest;
    static const struct rpc_service service = {
        .routes = guest_routes, .context = &guest, .largest_request = LARGEST_REQUEST};
    tune_process();

    guest.settings = settings;
    guest.keepers = (struct keepers){.init = init, .loop = &guest.loop};
    environment_init(&guest.environment, settings);
    guest.null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (guest.null < 0)
        return error_errno(err, "cannot open /dev/null");
    if (uv_loop_init(&guest.loop) < 0)
        return error_set(err, ENOMEM, "cannot make an event loop");
    deferred_open(&guest.loop);
    if (roots_open(&guest.roots, settings, err) < 0 ||
        shell_open(&guest.shell, &guest.loop, &guest.keepers, guest.null, settings->file_roots.items[0],
                   err) < 0)
        return error_result(err);
    pipe_stock_refill(&guest.pipes, &guest.loop);
    idle_watch(&guest.idle, &guest);

    guest.channel = (struct channel){.service = &service, .memory_is_low = memory_relieve, .context = &guest};
    if (await_first_shell(&guest, err) < 0 || channel_open(&guest.channel, &guest.loop, channel, err) < 0)
        return error_result(err);
    uv_run(&guest.loop, UV_RUN_DEFAULT);
    return 0;
}
