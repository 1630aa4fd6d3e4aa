#include "programs/guest/boot/etc.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* An image's own accounts follow ours, so that its files keep their owners' names. */
static char *accounts(const char *name, const char *ours, const char *nobody, const struct settings *settings)
{
    autofree char *path = settings->image_dir ? xformat("%s/etc/%s", settings->image_dir, name) : NULL;
    autoclose int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
    autofree char *theirs = fd < 0 ? NULL : read_to_end(fd, MIB, NULL);
    if (!theirs)
        return xformat("%s%s", ours, nobody);
    return xformat("%s%s", ours,
                   text_after(theirs, "root:") ? theirs + strcspn(theirs, "\n") + !!strchr(theirs, '\n')
                                               : theirs);
}

static char *resolv_conf(const struct strv *resolvers)
{
    char *text = xstrdup(resolvers->count ? "" : "# This sandbox has no resolver.\n");
    for (size_t i = 0; i < resolvers->count; i++) {
        autofree char *before = text;
        text = xformat("%snameserver %s\n", before, resolvers->items[i]);
    }
    return text;
}

int etc_generate(const char *folder, const struct settings *settings, struct error *err)
{
    const char *home = strv_get_pair(&settings->env, "HOME");
    char hostname[HOST_NAME_MAX + 1] = "";
    gethostname(hostname, sizeof hostname - 1);

    autofree char *users = xformat("root:x:0:0:root:/root:/bin/sh\n" COMMAND_USER ":x:%d:%d::%s:/bin/sh\n",
                                   COMMAND_UID, COMMAND_UID, home ? home : "/");
    autofree char *groups = xformat("root:x:0:\n" COMMAND_USER ":x:%d:\n", COMMAND_UID);
    autofree char *passwd =
        accounts("passwd", users, "nobody:x:65534:65534::/nonexistent:/bin/false\n", settings);
    autofree char *group = accounts("group", groups, "nogroup:x:65534:\n", settings);
    autofree char *hosts = xformat("127.0.0.1 localhost %s\n::1 localhost\n", hostname);
    autofree char *resolv = resolv_conf(&settings->resolvers);
    const char *const files[][2] = {
        {"passwd", passwd},      {"group", group},
        {"hosts", hosts},        {"nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
        {"resolv.conf", resolv},
    };

    if (make_folders(folder, 0755, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        autofree char *path = path_join(folder, files[i][0]);
        if (replace_file(path, files[i][1], strlen(files[i][1]), 0644, err) < 0)
            return error_result(err);
    }
    return 0;
}
