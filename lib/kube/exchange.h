/* One HTTP request to the API server, and its reply. */
#pragma once

#include <curl/curl.h>

#include "lib/kube/access.h"

/* Bytes that have come. All zero is none. */
struct inbox {
    char *data;
    size_t size;
};

/* False when that would be more than any reply or event can be. */
bool inbox_add(struct inbox *inbox, const char *data, size_t size);

enum {
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_CONFLICT = 409,
    HTTP_GONE = 410,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_SERVER_ERROR = 500, /* and above */
};

struct kube_reply {
    bool ok;
    bool repeated; /* an earlier attempt may have had its effect */
    long status;   /* 0 when the server gave none */
    json_t *body;  /* may be NULL */
    int64_t retry_after;
    struct error error;   /* unless it is ok */
    char our_address[64]; /* from which the server was reached */
};

struct kube_request {
    const char *method;       /* NULL for GET */
    const char *path;         /* with its query */
    const json_t *body;       /* may be NULL */
    const char *content_type; /* NULL for JSON */
    int64_t time_limit;       /* for one attempt; 0 for 30 s */
    int64_t timeout;          /* for how long to try again while the server is away or busy; may be NEVER */
    /* Takes the body of a successful reply as it comes, and says whether to go on. It must not send or cancel
     * a request. May be NULL. */
    bool (*stream)(void *context, const char *data, size_t size);
    void (*done)(void *context, const struct kube_reply *reply); /* may be NULL */
    void *context;
};

struct exchange {
    CURL *easy;
    struct curl_slist *headers, *route;
    struct inbox inbox;
    char detail[CURL_ERROR_SIZE];
    const struct kube_request *request;
};

/* `request` and `body`, its text, must outlast the exchange. Clear that after a failure too. */
int exchange_prepare(struct exchange *exchange, const struct access *access,
                     const struct kube_request *request, const char *body, struct error *err);
/* The caller owns the reply's body. */
void exchange_conclude(const struct exchange *exchange, CURLcode result, struct kube_reply *reply);
void exchange_clear(struct exchange *exchange);
