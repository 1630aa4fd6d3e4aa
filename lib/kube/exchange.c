#include "lib/kube/exchange.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define LARGEST_REPLY (64 * MIB)
#define LONGEST_RETRY_AFTER 300 /* seconds */

bool inbox_add(struct inbox *inbox, const char *data, size_t size)
{
    if (inbox->size + size > (size_t)LARGEST_REPLY)
        return false;
    inbox->data = xrealloc(inbox->data, inbox->size + size + 1, 1);
    memcpy(inbox->data + inbox->size, data, size);
    inbox->size += size;
    return true;
}

static long status_of(const struct exchange *self)
{
    long status = 0;
    curl_easy_getinfo(self->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t receive(char *data, size_t unit, size_t count, void *context)
{
    struct exchange *self = context;
    const struct kube_request *request = self->request;
    bool taken = request->stream && status_of(self) / 100 == 2
                     ? request->stream(request->context, data, unit * count)
                     : inbox_add(&self->inbox, data, unit * count);
    return taken ? count : 0;
}

/* A watch is silent for minutes, so only the kernel can notice a server that has vanished. */
static int limit_silence(void *context, curl_socket_t fd, curlsocktype purpose)
{
    (void)context, (void)purpose;
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(unsigned){30000}, sizeof(unsigned));
    return CURL_SOCKOPT_OK;
}

static void set_pem(CURL *easy, CURLoption as_file, CURLoption as_blob, const struct credential *pem)
{
    if (pem->path)
        curl_easy_setopt(easy, as_file, pem->path);
    else if (pem->text)
        curl_easy_setopt(easy, as_blob, (&(struct curl_blob){pem->text, strlen(pem->text), CURL_BLOB_COPY}));
}

static int add_token(struct exchange *self, const struct credential *token, struct error *err)
{
    char *stored = token->path ? read_file(token->path, 64 * KIB, NULL) : NULL;
    if (token->path && !stored)
        return error_errno(err, "cannot read the token in %s", token->path);
    const char *text = stored ? stored : token->text;
    char *header = text ? xformat("Authorization: Bearer %.*s", (int)strcspn(text, "\r\n"), text) : NULL;
    if (header)
        self->headers = curl_slist_append(self->headers, header);
    free_secret(header);
    free_secret(stored);
    return 0;
}

/* libcurl checks the certificate against the host in the URL, so another name goes there. */
static int set_url(struct exchange *self, const struct access *access, struct error *err)
{
    autofree char *text = xformat("%s%s", access->server, self->request->path);
    CURLU *url = curl_url();
    char *host = NULL;
    char *renamed = NULL;
    bool valid = !curl_url_set(url, CURLUPART_URL, text, 0) && !curl_url_get(url, CURLUPART_HOST, &host, 0);
    if (valid && access->server_name) {
        autofree char *route = xformat("::%s:", host);
        self->route = curl_slist_append(NULL, route);
        valid = !curl_url_set(url, CURLUPART_HOST, access->server_name, 0) &&
                !curl_url_get(url, CURLUPART_URL, &renamed, 0);
    }
    curl_easy_setopt(self->easy, CURLOPT_URL, renamed ? renamed : text);
    curl_easy_setopt(self->easy, CURLOPT_CONNECT_TO, self->route);
    curl_free(renamed);
    curl_free(host);
    curl_url_cleanup(url);
    return valid ? 0 : error_set(err, EINVAL, "%s is not the address of a server", access->server);
}

static void set_connection(CURL *easy, const struct access *access)
{
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "https");
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    /* With a connection to each request, one that hangs holds up no other. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_PROXY, access->proxy ? access->proxy : "");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, 10L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, 15L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, 5L);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, limit_silence);
    if (access->authority.path || access->authority.text) { /* then no public CA counts */
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    set_pem(easy, CURLOPT_CAINFO, CURLOPT_CAINFO_BLOB, &access->authority);
    set_pem(easy, CURLOPT_SSLCERT, CURLOPT_SSLCERT_BLOB, &access->certificate);
    set_pem(easy, CURLOPT_SSLKEY, CURLOPT_SSLKEY_BLOB, &access->key);
}

int exchange_prepare(struct exchange *self, const struct access *access, const struct kube_request *request,
                     const char *body, struct error *err)
{
    *self = (struct exchange){.easy = curl_easy_init(), .request = request};
    CURL *easy = self->easy;
    if (!easy)
        return error_set(err, ENOMEM, "cannot start libcurl");
    if (set_url(self, access, err) < 0 || add_token(self, &access->token, err) < 0)
        return error_result(err);
    set_connection(easy, access);

    autofree char *type =
        xformat("Content-Type: %s", request->content_type ? request->content_type : "application/json");
    self->headers = curl_slist_append(self->headers, "Accept: application/json");
    if (body) {
        self->headers = curl_slist_append(self->headers, type);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body);
    }
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, self->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "warmcell/" WARMCELL_VERSION);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, request->time_limit ? (long)(request->time_limit / SECOND) : 30L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, self->detail);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, self);
    return 0;
}

void exchange_conclude(const struct exchange *self, CURLcode result, struct kube_reply *reply)
{
    *reply = (struct kube_reply){0};
    if (result != CURLE_OK) {
        error_fill(&reply->error, EHOSTUNREACH, "the API server did not answer: %s",
                   self->detail[0] ? self->detail : curl_easy_strerror(result));
        return;
    }
    curl_off_t seconds = 0;
    const char *address = NULL;
    curl_easy_getinfo(self->easy, CURLINFO_RETRY_AFTER, &seconds);
    curl_easy_getinfo(self->easy, CURLINFO_LOCAL_IP, &address);
    snprintf(reply->our_address, sizeof reply->our_address, "%s", address ? address : "");
    reply->retry_after = MIN(MAX(seconds, 0), LONGEST_RETRY_AFTER) * SECOND;
    reply->status = status_of(self);
    reply->body = self->inbox.size ? json_loadb(self->inbox.data, self->inbox.size, 0, NULL) : NULL;
    reply->ok = reply->status / 100 == 2 && (json_is_object(reply->body) || self->request->stream);
    if (reply->ok)
        return;
    const char *message = DIG_TEXT(reply->body, "message");
    error_fill(&reply->error, EIO, "the API server answered %ld: %.700s", reply->status,
               message[0] ? message : "its reply is not an object of the API");
    text_make_printable(reply->error.text);
}

void exchange_clear(struct exchange *self)
{
    curl_easy_cleanup(self->easy);
    curl_slist_free_all(self->headers);
    curl_slist_free_all(self->route);
    free(self->inbox.data);
    *self = (struct exchange){0};
}
