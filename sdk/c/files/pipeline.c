#include "sdk/c/files/pipeline.h"

#include <string.h>

static void land_oldest(struct pipeline *pipeline)
{
    struct outcome *outcome = pipeline->outcome;
    struct flight oldest = pipeline->flights[0];
    memmove(pipeline->flights, pipeline->flights + 1, --pipeline->count * sizeof oldest);
    automessage void *response = outcome_is_sound(outcome) ? rpc_stream_receive(oldest.stream) : NULL;
    if (response)
        rpc_stream_free(oldest.stream);
    else if (outcome_end_stream(outcome, oldest.stream))
        outcome_break(outcome, RPC_INTERNAL, "the guest gave no result");
    pipeline->done(pipeline->context, oldest.batch, response);
}

void pipeline_send(struct pipeline *pipeline, const void *request, struct batch batch)
{
    if (pipeline->count == ARRAY_SIZE(pipeline->flights))
        land_oldest(pipeline);
    struct rpc_stream *stream =
        outcome_is_sound(pipeline->outcome)
            ? rpc_stream_open(pipeline->outcome->sandbox->client, pipeline->method, NEVER)
            : NULL;
    if (stream)
        rpc_stream_send(stream, request, true);
    pipeline->flights[pipeline->count++] = (struct flight){stream, batch};
}

void pipeline_drain(struct pipeline *pipeline)
{
    while (pipeline->count)
        land_oldest(pipeline);
}

size_t paths_in_one_call(const ProtobufCBinaryData *paths, size_t count)
{
    size_t taken = 1;
    for (size_t bytes = paths[0].len + BATCH_FRAMING; taken < count && taken < BATCH_PATHS; taken++)
        if ((bytes += paths[taken].len + BATCH_FRAMING) > BATCH_BYTES)
            break;
    return taken;
}
