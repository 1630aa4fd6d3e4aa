#include "lib/tls/tls_files.h"

#include <openssl/err.h>
#include <string.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/units.h"
#include "lib/tls/x509.h"

static int read_part(char **text, const char *folder, const char *name, struct error *err)
{
    autofree char *path = path_join(folder, name);
    *text = read_file(path, MIB, NULL);
    return *text ? 0 : error_errno(err, "cannot read %s", path);
}

static int check(const struct tls_files *files, enum tls_role role, struct error *err)
{
    scoped(X509) *authority = x509_read(files->authority);
    scoped(X509) *certificate = x509_read(files->identity.certificate);
    scoped(EVP_PKEY) *key = x509_read_key(files->identity.private_key);
    if (!authority || !certificate)
        return error_set(err, EINVAL, "%s is not a PEM certificate", authority ? "tls.crt" : "ca.crt");
    if (!key)
        return error_set(err, EINVAL, "tls.key is not a PEM key without a password");
    if (!X509_check_private_key(certificate, key))
        return error_set(err, EINVAL, "tls.key is not the key of tls.crt");
    if (X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0)
        return error_set(err, EINVAL, "tls.crt has expired; `warmcell certs --renew` makes a new one");
    if (X509_check_purpose(certificate,
                           role == TLS_SERVER ? X509_PURPOSE_SSL_SERVER : X509_PURPOSE_SSL_CLIENT, 0) != 1)
        return error_set(err, EINVAL, "tls.crt is not the certificate of a %s",
                         role == TLS_SERVER ? "manager" : "client");
    if (role == TLS_SERVER && X509_check_host(certificate, MANAGER_SERVER_NAME, 0, 0, NULL) != 1)
        return error_set(err, EINVAL, "tls.crt is not for the name " MANAGER_SERVER_NAME);
    return 0;
}

int tls_files_read(struct tls_files *files, const char *folder, enum tls_role role, struct error *err)
{
    if (read_part(&files->authority, folder, "ca.crt", err) < 0 ||
        read_part(&files->identity.certificate, folder, "tls.crt", err) < 0 ||
        read_part(&files->identity.private_key, folder, "tls.key", err) < 0)
        return error_result(err);
    int result = check(files, role, err);
    ERR_clear_error();
    return result < 0 ? error_wrap(err, "in %s", folder) : 0;
}

int tls_files_write(const struct tls_files *files, const char *folder, struct error *err)
{
    /* The certificate comes last, so a folder that has one is whole. */
    const char *const parts[][2] = {{"ca.crt", files->authority},
                                    {"tls.key", files->identity.private_key},
                                    {"tls.crt", files->identity.certificate}};
    if (make_folders(folder, 0700, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        autofree char *path = path_join(folder, parts[i][0]);
        if (replace_file(path, parts[i][1], strlen(parts[i][1]), 0600, err) < 0)
            return error_result(err);
    }
    return 0;
}

void tls_files_clear(struct tls_files *files)
{
    free(TAKE(files->authority));
    identity_clear(&files->identity);
}
