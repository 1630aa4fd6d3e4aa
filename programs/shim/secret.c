#include "programs/shim/secret.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "programs/guest/settings.h"

/* The file's own mode is the guard, since a mount or a link may show it in any place. */
static bool is_private(int fd)
{
    struct stat info;
    return fstat(fd, &info) == 0 && info.st_uid != COMMAND_UID && !(info.st_mode & (S_IRWXG | S_IRWXO));
}

/* The manager's certificate, then ours, then our key. */
static bool parse(struct secret *secret, const char *text)
{
    const char *certificate = certificate_fingerprint(text, &secret->manager)
                                  ? strstr(text + 1, "-----BEGIN CERTIFICATE-----")
                                  : NULL;
    const char *key = certificate ? strstr(certificate + 1, "-----BEGIN ") : NULL;
    if (!key)
        return false;
    secret->identity = (struct identity){.certificate = xstrndup(certificate, (size_t)(key - certificate)),
                                         .private_key = xstrdup(key)};
    return strstr(key, "-----END ");
}

int secret_open(const char *path, struct error *err)
{
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_errno(err, "cannot open the secret %s", path);
    if (!is_private(fd) && (fchmod(fd, S_IRUSR) < 0 || !is_private(fd)))
        return error_set(err, EPERM, "commands could read the secret %s; give it to user 0, with mode 0400",
                         path);
    return take_fd(&fd);
}

int secret_read(struct secret *secret, int fd, const char *path, struct error *err)
{
    char text[MAX_CERTIFICATE_SIZE] = ""; /* not a buffer that grows, and leaves copies */
    if (read_full(fd, text, sizeof text - 1) < 0)
        return error_errno(err, "cannot read the secret %s", path);
    bool usable = parse(secret, text);
    explicit_bzero(text, sizeof text);
    return usable ? 0 : error_set(err, EINVAL, "%s does not hold a bootstrap secret", path);
}

void secret_wipe(struct secret *secret)
{
    identity_clear(&secret->identity);
}
