/* A few batches in flight at once, so that the guest works on one while the next travels. */
#pragma once

#include "lib/base/packer.h"
#include "sdk/c/files/outcome.h"

struct pipeline {
    struct outcome *outcome;
    const struct rpc_method *method;
    /* Once for each batch, in order. `response` is NULL when the call has broken off. */
    void (*done)(void *context, struct batch batch, const void *response);
    void *context;

    struct flight {
        struct rpc_stream *stream;
        struct batch batch;
    } flights[3]; /* starts as zero */
    size_t count;
};

/* It first waits for the oldest, when there is no room. */
void pipeline_send(struct pipeline *pipeline, const void *request, struct batch batch);
void pipeline_drain(struct pipeline *pipeline);

/* How many of these paths, from the first, fit one request. At least one does. */
size_t paths_in_one_call(const ProtobufCBinaryData *paths, size_t count);
