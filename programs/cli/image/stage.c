#include "programs/cli/image/stage.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "lib/base/files.h"
#include "programs/cli/image/tool.h"

static bool is_gzip(const char *path)
{
    char magic[2];
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, magic, sizeof magic) == sizeof magic &&
           memcmp(magic, "\x1f\x8b", sizeof magic) == 0;
}

static int gunzip(gzFile from, const char *staged, struct error *err)
{
    static char buffer[256 << 10];
    autoclose int to = open(staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return error_errno(err, "cannot create %s", staged);
    for (int length = 0; !tool_interruption() && (length = gzread(from, buffer, sizeof buffer)) > 0;)
        if (write_all(to, buffer, (size_t)length) < 0)
            return error_errno(err, "cannot write %s", staged);
    int code = Z_OK;
    const char *problem = gzerror(from, &code);
    return code == Z_OK ? 0 : error_set(err, EINVAL, "%s", problem);
}

int stage_file(const char *path, const char *staged, struct error *err)
{
    if (!is_gzip(path))
        return symlink(path, staged) < 0 ? error_errno(err, "cannot create %s", staged) : 0;
    gzFile from = gzopen(path, "re");
    if (!from)
        return error_errno(err, "cannot read %s", path);
    int result = gunzip(from, staged, err);
    gzclose(from);
    return result;
}
