#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/units.h"
#include "lib/tls/authority.h"
#include "programs/cli/command.h"
#include "programs/cli/output.h"

#define AUTHORITY_LIFETIME (3650 * DAY)
#define DEFAULT_LIFETIME (730 * DAY)

struct job {
    const char *folder;
    struct identity authority;
    int64_t lifetime;
    bool renew;
    json_t *report;
};

static void note(struct job *job, const char *kind, const char *name, const char *folder, bool made)
{
    json_array_append_new(job->report, json_pack("{ss so so sb}", "kind", kind, "name", json_text(name),
                                                 "dir", json_text(folder), "made", made));
}

/* A CA that is there is never replaced, since that would lock every client out. */
static int take_authority(struct job *job, struct error *err)
{
    struct identity *authority = &job->authority;
    autofree char *folder = path_join(job->folder, "ca");
    autofree char *certificate = path_join(folder, "ca.crt");
    autofree char *key = path_join(folder, "ca.key");
    bool exists = access(certificate, F_OK) == 0;
    note(job, "ca", NULL, folder, !exists);
    if (exists) {
        authority->certificate = read_file(certificate, MIB, NULL);
        authority->private_key = authority->certificate ? read_file(key, MIB, NULL) : NULL;
        return authority->private_key
                   ? 0
                   : error_errno(err, "cannot read %s", authority->certificate ? key : certificate);
    }
    if (authority_generate(authority, AUTHORITY_LIFETIME, err) < 0 ||
        make_folders(job->folder, 0755, err) < 0 || make_folders(folder, 0700, err) < 0 ||
        replace_file(key, authority->private_key, strlen(authority->private_key), 0600, err) < 0)
        return error_result(err);
    return replace_file(certificate, authority->certificate, strlen(authority->certificate), 0600, err);
}

/* `client` is NULL for the manager. */
static int issue(struct job *job, const char *client, struct error *err)
{
    autofree char *folder =
        client ? xformat("%s/clients/%s", job->folder, client) : path_join(job->folder, "manager");
    autofree char *parent = path_parent(folder);
    autofree char *certificate = path_join(folder, "tls.crt");
    bool wanted = job->renew || access(certificate, F_OK) < 0;
    note(job, client ? "client" : "manager", client, folder, wanted);
    autotls struct tls_files files = {0};
    if (wanted && (authority_issue(&job->authority, client ? TLS_CLIENT : TLS_SERVER, client, job->lifetime,
                                   &files, err) < 0 ||
                   make_folders(parent, 0755, err) < 0 || tls_files_write(&files, folder, err) < 0))
        return error_result(err);
    return 0;
}

static int make_all(struct job *job, const struct strv *clients, struct error *err)
{
    if (take_authority(job, err) < 0 || issue(job, NULL, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < clients->count; i++)
        if (issue(job, clients->items[i], err) < 0)
            return error_result(err);
    return 0;
}

static void print_report(const json_t *report)
{
    for (size_t i = 0; i < json_array_size(report); i++) {
        const json_t *entry = json_array_get(report, i);
        printf("%s %s\n", json_is_true(json_object_get(entry, "made")) ? "made" : "kept",
               json_string_value(json_object_get(entry, "dir")));
    }
}

static bool is_client_name(const char *name)
{
    const char *const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.@";
    return name[0] && name[0] != '.' && strlen(name) <= 64 && !name[strspn(name, allowed)];
}

static int certs_main(const struct command *self, char **argv)
{
    json_auto_t *report = json_array();
    struct job job = {.lifetime = DEFAULT_LIFETIME, .report = report};
    autostrv struct strv clients = {0};
    bool json = false;
    const struct flag flags[] = {
        {"--client", "NAME", "a client to make a folder for; by default one named \"client\"",
         .list = &clients},
        {"--ttl", "D", "how long the certificates last; by default 730d", .duration = &job.lifetime},
        {"--renew", NULL, "replace the manager's certificate, and those of these clients",
         .toggle = &job.renew},
        FLAG_JSON(&json),
        {0},
    };
    job.folder = command_parse(self, argv, flags).word[0];
    if (!job.folder[0])
        command_misused(self, "DIR is empty");
    if (job.lifetime < SECOND || job.lifetime > AUTHORITY_LIFETIME)
        command_misused(self, "--ttl must be from 1s to 3650d");
    if (!clients.count)
        strv_add(&clients, "client");
    for (size_t i = 0; i < clients.count; i++)
        if (!is_client_name(clients.items[i]))
            command_misused(
                self, "\"%s\" cannot be a client's name: use 1 to 64 letters, digits, '-', '_', '.' or '@'",
                clients.items[i]);

    struct error err;
    int result = make_all(&job, &clients, &err);
    identity_clear(&job.authority);
    if (result < 0)
        return command_failed(self, err.text);
    if (json)
        print_json(json_pack("{sO}", "folders", report));
    else
        print_report(report);
    return 0;
}

const struct command command_certs = {
    .name = "certs",
    .summary = "Make a CA, and certificates for a manager and its clients on other hosts",
    .usage = "DIR [--client NAME]... [--ttl D] [--renew]",
    .details = "DIR/manager is for the config's tls.dir, and DIR/clients/NAME for a client's "
               "WARMCELL_TLS_DIR. Only\n"
               "this command needs DIR/ca. What is there already is kept, so run it again to add a client.",
    .example = "warmcell certs /etc/warmcell/certs --client ci-runner",
    .least_words = 1,
    .most_words = 1,
    .main = certs_main,
};
