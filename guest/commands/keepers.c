#include "guest/commands/keepers.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

/* The socket takes a job at once; the job waits in it until init has forked. */
static int new_keeper(const struct keepers *keepers)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    autoclose int ours = pair[0];
    autoclose int theirs = pair[1];
    return link_send(keepers->init, "", 1, &theirs, 1) < 0 ? -1 : take_fd(&ours);
}

static int in_memory(const char *data, size_t size)
{
    autoclose int fd = memfd_create("job", MFD_CLOEXEC);
    /* gVisor lets any process open it through /proc, if its mode does. */
    return fd < 0 || fchmod(fd, 0) < 0 || pwrite(fd, data, size, 0) != (ssize_t)size ? -1 : take_fd(&fd);
}

static int pack_strings(const struct order *order, struct job *job)
{
    const char *const heads[] = {order->directory, order->program, NULL};
    const char *const *lists[] = {heads, strv_items(order->argv), strv_items(order->env)};
    size_t size = 0;
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        for (const char *const *text = lists[i]; *text; text++)
            size += strlen(*text) + 1;

    autofree char *strings = xmalloc(size);
    char *end = strings;
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        for (const char *const *text = lists[i]; *text; text++)
            end = stpcpy(end, *text) + 1;
    *job = (struct job){
        .size = (uint32_t)size, .argc = (uint32_t)order->argv->count, .envc = (uint32_t)order->env->count};
    return in_memory(strings, size);
}

int keepers_dispatch(struct keepers *keepers, const struct order *order, struct error *err)
{
    struct job job;
    autoclose int strings = pack_strings(order, &job);
    autoclose int script =
        order->long_script ? in_memory(order->long_script, strlen(order->long_script)) : -1;
    if (strings < 0 || (order->long_script && script < 0))
        return error_errno(err, "cannot hold the command in memory");

    const int descriptors[] = {strings, order->stdio[0], order->stdio[1], order->stdio[2], script};
    for (;;) {
        bool fresh = !keepers->idle_count;
        autoclose int keeper = fresh ? new_keeper(keepers) : keepers->idle[--keepers->idle_count];
        if (keeper >= 0 &&
            link_send(keeper, &job, sizeof job, descriptors, script < 0 ? JOB_SCRIPT : JOB_DESCRIPTORS) == 0)
            return take_fd(&keeper);
        if (fresh)
            return error_errno(err, "cannot start a process");
    }
}

void keepers_return(struct keepers *keepers, int keeper, bool reusable)
{
    if (!reusable || keepers->idle_count == ARRAY_SIZE(keepers->idle)) {
        close(keeper);
        keeper = keepers->idle_count ? -1 : new_keeper(keepers);
    }
    if (keeper >= 0)
        keepers->idle[keepers->idle_count++] = keeper;
}
