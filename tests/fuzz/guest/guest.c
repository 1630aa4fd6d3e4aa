/* Any requests, in any order, are each answered once, and touch nothing outside the file roots.
 *
 * The handlers are the guest's own. No command runs (see commands.h), the roots are in a tmpfs of this
 * process, and all else but the current folder is read-only to it. */
#include "programs/guest/guest.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/confine.h"
#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/random.h"
#include "programs/guest/boot/privileges.h"
#include "programs/guest/commands/background.h"
#include "programs/guest/routes.h"
#include "tests/fuzz/guest/calls.h"
#include "tests/fuzz/guest/commands.h"
#include "tests/fuzz/guest/steps.h"
#include "tests/fuzz/target.h"

#define DISK "/dev/shm"
#define SECRET_FILE DISK "/secret"

/* The kinds that follow these are the routes, in their order. */
enum {
    STEP_REQUEST,
    STEP_END_OF_REQUESTS,
    STEP_CANCEL,
    STEP_OUTPUT,
    STEP_EXIT,
    STEP_FIRST_ROUTE,
};

static struct settings settings = {
    .pids = 8, .max_commands = 4, .max_script = 256, .max_env = 1024, .backlog = 64};
static struct guest guest = {.settings = &settings};
static size_t route_count;

/* In place of the guest's: a worker keeps its user, and loses the right to pass over modes. */
int privileges_act_as_user(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    return (int)syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){0});
}

/* The linker sends the guest's calls here, since whoever is not root has no second user to give pipes to. */
int keep_owner(int fd, uid_t user, gid_t group) __asm__("__wrap_fchown");

int keep_owner(int fd, uid_t user, gid_t group)
{
    (void)fd, (void)user, (void)group;
    return 0;
}

static void require(bool succeeded, const char *what)
{
    if (succeeded)
        return;
    perror(what);
    abort();
}

static void mount_disk(void)
{
    umount2(DISK, MNT_DETACH);
    require(mount("tmpfs", DISK, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "size=64k,nr_inodes=64") == 0 &&
                replace_file(SECRET_FILE, calls_secret, strlen(calls_secret), 0666, &(struct error){0}) == 0,
            "cannot make a tmpfs");
    /* Each is a mount, as in a sandbox, so that a rename from one to another has to copy. */
    for (const char *const *root = strv_items(&settings.file_roots); *root; root++)
        require(mkdir(*root, 0755) == 0 && mount(*root, *root, NULL, MS_BIND, NULL) == 0, *root);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    autofree char *here = getcwd(NULL, 0);
    require(here && confine_writes(here) == 0 && chdir(here) == 0, "cannot make the host read-only");
    require(mount("devpts", "/dev/pts", "devpts", 0, "ptmxmode=666") == 0,
            "cannot have terminals of its own");
    random_hex(calls_secret, sizeof calls_secret - 1);
    STRV_ADD(&settings.file_roots, DISK "/w", DISK "/t");
    mount_disk();
    while (guest_routes[route_count].method != &RPC_PROBE) /* the last one, which would connect somewhere */
        route_count++;

    signal(SIGPIPE, SIG_IGN);
    setenv("UV_THREADPOOL_SIZE", "1", true);
    guest.keepers = (struct keepers){.init = commands_open(), .loop = &guest.loop};
    guest.null = open("/dev/null", O_RDWR);
    require(guest.null >= 0 && uv_loop_init(&guest.loop) == 0, "cannot make a loop");
    guest.shell = (struct shell){.path = "bash",
                                 .name = "bash",
                                 .keepers = &guest.keepers,
                                 .null = guest.null,
                                 .hook = guest.null,
                                 .spare = {-1, -1, -1}};
    uv_timer_init(&guest.loop, &guest.shell.refill);
    guest.shell.refill.data = &guest.shell;
    return 0;
}

static void begin(void)
{
    struct error err;
    require(roots_open(&guest.roots, &settings, &err) == 0, "cannot open the roots");
    environment_init(&guest.environment, &settings);
    guest.last_sequence = 0;
}

/* Returns how many calls are open. */
static size_t settle(void)
{
    size_t open = 0;
    for (int round = 0; round < 2 || guest.loop.active_reqs.count; round++) {
        commands_accept();
        uv_run(&guest.loop, guest.loop.active_reqs.count ? UV_RUN_ONCE : UV_RUN_NOWAIT);
        open = calls_settle();
    }
    return open;
}

static void take_step(uint8_t kind, const uint8_t *data, size_t size)
{
    kind %= STEP_FIRST_ROUTE + route_count;
    if (kind == STEP_REQUEST || kind == STEP_END_OF_REQUESTS)
        calls_continue(kind == STEP_REQUEST ? data : NULL, size);
    else if (kind == STEP_CANCEL)
        calls_cancel();
    else if (kind == STEP_OUTPUT)
        commands_print(data, size);
    else if (kind == STEP_EXIT)
        commands_end(data, size);
    else
        calls_start(&guest_routes[kind - STEP_FIRST_ROUTE], &guest, data, size);
}

/* False when renames have made a path too long for that. */
static bool empty_root(const char *root)
{
    autostrv struct strv names = {0};
    require(chmod(root, 0755) == 0 && list_folder(AT_FDCWD, root, &names) == 0, root);
    bool emptied = true;
    for (size_t i = 0; emptied && i < names.count; i++) {
        autofree char *path = path_join(root, names.items[i]);
        emptied = remove_tree(path, &(struct error){0}) == 0;
    }
    return emptied;
}

static void check_and_empty_disk(void)
{
    autostrv struct strv names = {0};
    size_t size = 0;
    autofree char *secret = read_file(SECRET_FILE, KIB, &size);
    assert(secret && size == strlen(calls_secret) && calls_has_secret((uint8_t *)secret, size));
    require(list_folder(AT_FDCWD, DISK, &names) == 0, DISK);
    assert(names.count == settings.file_roots.count + 1);

    for (size_t i = 0; i < settings.file_roots.count; i++) {
        close(guest.roots.descriptors[i]);
        if (!empty_root(settings.file_roots.items[i]))
            mount_disk();
    }
    free(guest.roots.descriptors);
}

static void end(void)
{
    settle();
    while (calls_cancel())
        settle();
    while (commands_end(NULL, 0))
        settle();
    for (int rounds = 0; settle() || guest.running; rounds++) {
        assert(rounds < 10000);
        uv_sleep(1);
        commands_end(NULL, 0);
    }
    uv_timer_stop(&guest.shell.refill);
    commands_accept();
    commands_close();
    while (guest.keepers.idle_count)
        close(guest.keepers.idle[--guest.keepers.idle_count]);
    close_at(&guest.shell.spare.keeper);
    close_at(&guest.shell.spare.socket);
    close_at(&guest.shell.spare.memory);
    background_clear(&guest);
    environment_clear(&guest.environment);
    check_and_empty_disk();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    begin();
    for (int steps = 0; size >= STEP_HEAD && steps < MOST_STEPS; steps++) {
        size_t length = step_size(data, size);
        take_step(data[0] & ~STEP_HURRIES, data + STEP_HEAD, length);
        if (!(data[0] & STEP_HURRIES))
            settle();
        data += STEP_HEAD + length;
        size -= STEP_HEAD + length;
    }
    end();
    /* A descriptor that each input leaks soon pushes the lowest free one up. */
    autoclose int lowest = dup(guest.null);
    assert(lowest >= 0 && lowest < 64);
    return 0;
}
