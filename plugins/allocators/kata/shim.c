#include "plugins/allocators/kata/shim.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/base/unix_socket.h"
#include "lib/plugin/child.h"

#define PREFIX "containerd-shim-"
#define HOW_TO_INSTALL \
    "to install Kata Containers, unpack the kata-static archive of a release " \
    "(https://github.com/kata-containers/kata-containers/releases) into /, and link its " \
    "containerd-shim-kata-v2, which is below /opt/kata, into /usr/local/bin"

/* As containerd does it: io.containerd.NAME.VERSION is containerd-shim-NAME-VERSION. NULL for a bad name. */
static char *program_of(const char *runtime)
{
    if (runtime[0] == '/')
        return xstrdup(runtime);
    const char *version = strrchr(runtime, '.');
    if (!version || strchr(runtime, '/'))
        return NULL;
    const char *dot = memrchr(runtime, '.', (size_t)(version - runtime));
    const char *name = dot ? dot + 1 : runtime;
    return xformat(PREFIX "%.*s-%s", (int)(version - name), name, version + 1);
}

/* Where containerd looks: on its own PATH, then beside itself. NULL when we cannot tell. */
static char *folders_of(pid_t containerd)
{
    autofree char *environ_path = xformat("/proc/%d/environ", containerd);
    autofree char *exe_path = xformat("/proc/%d/exe", containerd);
    size_t size = 0;
    autofree char *variables = read_file(environ_path, 1 << 20, &size);
    autofree char *exe = read_link(AT_FDCWD, exe_path);
    autofree char *beside = exe ? path_parent(exe) : NULL;
    for (const char *at = variables; at && beside && at < variables + size; at += strlen(at) + 1)
        if (text_after(at, "PATH="))
            return xformat("%s:%s", text_after(at, "PATH="), beside);
    return NULL;
}

static char *locate(const char *program, pid_t containerd)
{
    autofree char *folders = program[0] == '/' || containerd <= 0 ? NULL : folders_of(containerd);
    if (!folders)
        return path_find_program(program);
    char *rest = NULL;
    for (char *folder = strtok_r(folders, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest)) {
        autofree char *path = path_join(folder, program);
        if (path[0] == '/' && access(path, X_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

/* The pid of the process that listens; 0 when it is in a PID namespace that we cannot see. */
static pid_t find_containerd(const char *socket, struct error *err)
{
    autoclose int fd = unix_connect(socket, err);
    if (fd < 0)
        return error_set(err, err->code, "%s; %s", err->text,
                         err->code == EACCES ? "this allocator needs root"
                                             : "start containerd (`apt-get install containerd`), or set the "
                                               "allocator's `socket`");
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.pid;
}

static bool is_named(const char *path, const char *name)
{
    autofree char *file = path_last_name(path);
    const char *rest = text_after(file, PREFIX);
    rest = rest ? text_after(rest, name) : NULL;
    return rest && rest[0] == '-';
}

/* A name alone does not earn a class: it may be a link to another shim. */
static int classify(struct shim *shim, const struct warmcell_host *host, const char *path, struct error *err)
{
    if (!is_named(path, "kata")) {
        autofree char *real = realpath(path, NULL);
        bool is_gvisor = real && is_named(path, "runsc") && is_named(real, "runsc");
        shim->isolation = is_gvisor ? WARMCELL_ISOLATION_USER_KERNEL : WARMCELL_ISOLATION_SHARED_KERNEL;
        shim->description = xformat("containerd and %s", path);
        return 0;
    }
    autofree char *version = child_output(host, (const char *const[]){path, "--version", NULL}, err);
    if (!version || !strstr(version, "Kata Containers"))
        return error_set(err, ENOEXEC, "`%s --version` does not say that it is Kata's shim; " HOW_TO_INSTALL,
                         path);
    shim->isolation = WARMCELL_ISOLATION_VM;
    shim->description = xformat("containerd and %.*s", (int)strcspn(version, "\n"), version);
    return 0;
}

int shim_find(struct shim *shim, const struct warmcell_host *host, const char *socket, const char *runtime,
              struct error *err)
{
    shim->runtime = runtime;
    autofree char *program = program_of(runtime);
    if (!program)
        return error_set(err, EINVAL,
                         "runtime: \"%s\" is no name like io.containerd.kata.v2, and no absolute path",
                         runtime);
    pid_t containerd = find_containerd(socket, err);
    autofree char *path = locate(program, containerd);
    if (!path)
        return error_set(err, ENOENT, "containerd's shim %s was not found; %s", program,
                         is_named(program, "kata") ? HOW_TO_INSTALL : "install it on containerd's PATH");
    if (containerd < 0)
        return error_result(err);
    if (containerd == 0) /* a sandbox's network is named by way of our pid */
        return error_set(err, EXDEV, "the manager must run in containerd's PID namespace");
    return classify(shim, host, path, err);
}
