/* Credentials from a program: the `exec` of a kubeconfig. */
#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/kube/access.h"
#include "lib/plugin/child.h"

#define RENEWAL_MARGIN (10 * SECOND)

json_t *login_run(const struct access *access, const struct warmcell_host *host, struct error *err)
{
    autofree char *output =
        child_answer(host, strv_items(&access->program), strv_items(&access->program_env), err);
    if (!output)
        return NULL;
    json_auto_t *answer = json_loads(output, 0, NULL);
    json_t *status = DIG(answer, "status");
    if (DIG_TEXT(status, "token")[0] || DIG_TEXT(status, "clientKeyData")[0])
        return json_incref(status);
    error_fill(err, EPROTO, "%s printed no ExecCredential with a token or a key", access->program.items[0]);
    return NULL;
}

static void replace(struct credential *credential, const char *text)
{
    free_secret(credential->text);
    credential->text = text[0] ? xstrdup(text) : NULL;
}

int64_t login_take(struct access *access, const json_t *status)
{
    replace(&access->token, DIG_TEXT(status, "token"));
    replace(&access->certificate, DIG_TEXT(status, "clientCertificateData"));
    replace(&access->key, DIG_TEXT(status, "clientKeyData"));

    /* Without a time, they last until the server refuses them. */
    struct tm time = {0};
    const char *zone = strptime(DIG_TEXT(status, "expirationTimestamp"), "%Y-%m-%dT%H:%M:%S", &time);
    if (!zone || !strptime(zone + strspn(zone, ".0123456789"), "%z", &time))
        return NEVER;
    long offset = time.tm_gmtoff;
    return (timegm(&time) - offset) * SECOND - RENEWAL_MARGIN;
}
