/* An allocator of ABI 1.0. It starts the guest under unshare(1), with the arguments that 1.0 documents. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <warmcell/allocator.h>

enum {
    MOST_SANDBOXES = 16,
    MOST_ARGUMENTS = 128
};

struct sandbox {
    const struct warmcell_host *host;
    char id[17]; /* empty in a free slot */
    char folder[256];
    int pidfd;
    int output;
    int lifeline;
    warmcell_handle watch;
    warmcell_op op;
};

static int32_t open_allocator(const struct warmcell_host *host, void **self, struct warmcell_message *failure)
{
    (void)failure;
    struct sandbox *sandboxes = *self = calloc(MOST_SANDBOXES, sizeof *sandboxes);
    for (int i = 0; sandboxes && i < MOST_SANDBOXES; i++)
        sandboxes[i].host = host;
    return sandboxes ? 0 : -ENOMEM;
}

static int32_t describe(void *self, const struct warmcell_sandbox_settings *settings,
                        struct warmcell_allocator_info *info, struct warmcell_message *failure)
{
    (void)self, (void)settings, (void)failure;
    info->isolation = WARMCELL_ISOLATION_SHARED_KERNEL;
    info->attachments = WARMCELL_ATTACHMENT_NONE;
    return 0;
}

static struct sandbox *find(struct sandbox *sandboxes, const char *id)
{
    for (int i = 0; i < MOST_SANDBOXES; i++)
        if (strcmp(sandboxes[i].id, id) == 0)
            return &sandboxes[i];
    return NULL;
}

static void on_output(void *argument, uint32_t events)
{
    (void)events;
    struct sandbox *sandbox = argument;
    char text[1024] = "";
    int32_t status =
        read(sandbox->output, text, sizeof text - 1) > 0 && strcmp(text, "ready\n") == 0 ? 0 : -EIO;
    char bootstrap[300];
    char data[300];
    snprintf(bootstrap, sizeof bootstrap, "unix:%s/bootstrap.sock", sandbox->folder);
    snprintf(data, sizeof data, "unix:%s/data.sock", sandbox->folder);
    const struct warmcell_endpoints endpoints = {
        .size = sizeof endpoints, .bootstrap = bootstrap, .data = data};
    sandbox->host->cancel(sandbox->host, sandbox->watch);
    sandbox->host->finished(sandbox->host, sandbox->op, status, text, &endpoints);
}

static int32_t spawn_guest(struct sandbox *sandbox, const struct warmcell_sandbox_settings *settings,
                           int input, int output)
{
    char disk[32];
    snprintf(disk, sizeof disk, "%llu", (unsigned long long)settings->disk);
    /* clang-format off */
    const char *argv[MOST_ARGUMENTS] = {
        "/usr/bin/unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc", settings->guest_path,
        "--id", sandbox->id, "--socket-dir", sandbox->folder, "--lifeline", "--build-root", "/mnt", "--disk", disk,
        "--bind", "/proc", "/proc", "--bind", "/dev/null", "/dev/null", "--bind", "/usr", "/usr",
        "--symlink", "usr/bin", "/bin", "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"};
    /* clang-format on */
    int count = 0;
    while (argv[count])
        count++;
    for (const char *const *at = settings->guest_args; *at && count < MOST_ARGUMENTS - 1; at++)
        argv[count++] = *at;
    const struct warmcell_spawn request = {.size = sizeof request,
                                           .argv = argv,
                                           .descriptor_count = 3,
                                           .descriptors = (const int32_t[]){input, output, output}};
    struct warmcell_message failure;
    return sandbox->host->spawn(sandbox->host, &request, NULL, &failure);
}

static int32_t create(void *self, warmcell_op op, const struct warmcell_sandbox_spec *spec)
{
    struct sandbox *sandbox = find(self, "");
    int input[2];
    int output[2];
    if (!sandbox || pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        return -ENOSPC;
    const struct warmcell_host *host = sandbox->host;
    *sandbox = (struct sandbox){.host = host, .op = op, .lifeline = input[1], .output = output[0]};
    snprintf(sandbox->id, sizeof sandbox->id, "%s", spec->id);
    snprintf(sandbox->folder, sizeof sandbox->folder, "%s/%s", host->state_dir, spec->id);
    mkdir(sandbox->folder, 0700);
    sandbox->pidfd = spawn_guest(sandbox, spec->settings, input[0], output[1]);
    close(input[0]);
    close(output[1]);
    if (sandbox->pidfd < 0)
        return sandbox->pidfd;
    sandbox->watch = host->watch(host, sandbox->output, WARMCELL_READABLE, on_output, sandbox);
    return 0;
}

/* It blocks the loop until the guest has seen its lifeline close, which will do for a test. */
static int32_t destroy(void *self, warmcell_op op, const char *id)
{
    const struct warmcell_host *host = ((struct sandbox *)self)->host;
    struct sandbox *sandbox = find(self, id);
    if (sandbox) {
        siginfo_t ending;
        host->cancel(host, sandbox->watch);
        close(sandbox->lifeline);
        close(sandbox->output);
        waitid(P_PIDFD, sandbox->pidfd, &ending, WEXITED);
        close(sandbox->pidfd);
        sandbox->id[0] = '\0';
    }
    host->finished(host, op, 0, NULL, NULL);
    return 0;
}

static const struct warmcell_allocator calls = {
    .common = {.size = sizeof calls, .open = open_allocator, .close = free},
    .describe = describe,
    .create = create,
    .destroy = destroy,
};

const struct warmcell_plugin warmcell_plugin_entry = {
    WARMCELL_PLUGIN_HEADER(WARMCELL_KIND_ALLOCATOR),
    .name = "old-allocator",
    .version = "1",
    .calls = &calls.common,
};
