#include "lib/tls/authority.h"

#include "lib/base/random.h"
#include "lib/tls/x509.h"

int authority_generate(struct identity *authority, int64_t lifetime, struct error *err)
{
    static const struct x509_extension extensions[] = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                                       {NID_key_usage, "critical,keyCertSign"},
                                                       {NID_subject_key_identifier, "hash"},
                                                       {0}};
    char unique[9];
    random_hex(unique, sizeof unique - 1);
    autofree char *name = xformat("warmcell CA %s", unique);
    return x509_generate(
        authority, &(struct x509_request){.name = name, .extensions = extensions, .lifetime = lifetime}, err);
}

/* Each certificate has one purpose, so a client cannot pose as the manager, whatever its name. */
int authority_issue(const struct identity *authority, enum tls_role role, const char *name, int64_t lifetime,
                    struct tls_files *files, struct error *err)
{
    scoped(X509) *issuer = x509_read(authority->certificate);
    scoped(EVP_PKEY) *key = x509_read_key(authority->private_key);
    if (!issuer || !key || !X509_check_private_key(issuer, key))
        return error_set(err, EINVAL, "the CA's certificate and key are damaged, or do not belong together");
    if (X509_cmp_current_time(X509_get0_notAfter(issuer)) < 0)
        return error_set(err, EINVAL, "the CA has expired; make a new one in another folder");

    bool is_server = role == TLS_SERVER;
    const struct x509_extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, is_server ? "serverAuth" : "clientAuth"},
        {NID_authority_key_identifier, "keyid"},
        {NID_subject_alt_name, is_server ? "DNS:" MANAGER_SERVER_NAME : NULL},
        {0}};
    files->authority = xstrdup(authority->certificate);
    return x509_generate(&files->identity,
                         &(struct x509_request){.name = is_server ? MANAGER_SERVER_NAME : name,
                                                .extensions = extensions,
                                                .lifetime = lifetime,
                                                .issuer = issuer,
                                                .issuer_key = key},
                         err);
}
