/* Between protobuf-c messages and gRPC's buffers. */
#include <string.h>

#include "lib/rpc_client/internal.h"

grpc_byte_buffer *rpc_pack(const void *message, bool sensitive)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    grpc_slice slice =
        sensitive ? grpc_slice_new(xmalloc(size), size, rpc_wipe_and_free) : grpc_slice_malloc(size);
    protobuf_c_message_pack(message, GRPC_SLICE_START_PTR(slice));
    grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(&slice, 1);
    grpc_slice_unref(slice);
    return buffer;
}

static void *unpack_slices(grpc_slice_buffer *slices, const ProtobufCMessageDescriptor *type, bool sensitive)
{
    if (slices->count == 1)
        return rpc_message_unpack(type, GRPC_SLICE_START_PTR(slices->slices[0]), slices->length);

    autofree uint8_t *joined = xmalloc(slices->length);
    uint8_t *end = joined;
    for (size_t i = 0; i < slices->count; i++)
        end = mempcpy(end, GRPC_SLICE_START_PTR(slices->slices[i]), GRPC_SLICE_LENGTH(slices->slices[i]));
    void *message = rpc_message_unpack(type, joined, slices->length);
    if (sensitive)
        explicit_bzero(joined, slices->length);
    return message;
}

void *rpc_unpack(grpc_byte_buffer *buffer, const ProtobufCMessageDescriptor *type, bool sensitive)
{
    if (!buffer)
        return NULL;
    grpc_slice_buffer *slices = &buffer->data.raw.slice_buffer;
    void *message =
        buffer->data.raw.compression == GRPC_COMPRESS_NONE ? unpack_slices(slices, type, sensitive) : NULL;
    /* The slices are windows on the connection's own read buffer, which lives on. */
    for (size_t i = 0; sensitive && i < slices->count; i++)
        explicit_bzero(GRPC_SLICE_START_PTR(slices->slices[i]), GRPC_SLICE_LENGTH(slices->slices[i]));
    grpc_byte_buffer_destroy(buffer);
    return message;
}
