#include "lib/base/unix_socket.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/path.h"
#include "lib/base/text.h"

enum {
    LONGEST = sizeof((struct sockaddr_un *)NULL)->sun_path - 1
};

char *unix_short_name(const char *path, int *folder, struct error *err)
{
    if (strlen(path) <= LONGEST)
        return xstrdup(path);

    autofree char *parent = path_parent(path);
    autofree char *name = path_last_name(path);
    *folder = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (*folder < 0) {
        error_fill_errno(err, "cannot open %s", parent);
        return NULL;
    }
    autofree char *alias = xformat("/proc/self/fd/%d/%s", *folder, name);
    if (strlen(alias) > LONGEST) {
        error_fill(err, ENAMETOOLONG, "the name of the socket %s is too long", path);
        return NULL;
    }
    return TAKE(alias);
}

static int open_socket(const char *path, struct sockaddr_un *address, int *folder, struct error *err)
{
    autofree char *name = unix_short_name(path, folder, err);
    if (!name)
        return error_result(err);
    snprintf(address->sun_path, sizeof address->sun_path, "%s", name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return fd < 0 ? error_errno(err, "cannot make a socket") : fd;
}

int unix_connect(const char *path, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    autoclose int folder = -1;
    autoclose int fd = open_socket(path, &address, &folder, err);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(err, "cannot connect to %s", path);
    return take_fd(&fd);
}

int unix_listen(const char *path, mode_t mode, gid_t group, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    autoclose int folder = -1;
    autoclose int fd = open_socket(path, &address, &folder, err);
    if (fd < 0)
        return fd;
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(err, "cannot listen on %s", path);
    if (chown(path, (uid_t)-1, group) < 0 || chmod(path, mode) < 0 || listen(fd, SOMAXCONN) < 0) {
        int result = error_errno(err, "cannot listen on %s", path);
        unlink(path);
        return result;
    }
    return take_fd(&fd);
}

const char *unix_target_path(const char *target)
{
    const char *path = text_after(target, "unix:");
    return path && text_after(path, "///") ? path + 2 : path;
}
