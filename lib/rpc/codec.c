/* Between protobuf-c messages and gRPC's buffers. */
#include <malloc.h>
#include <string.h>

#include "lib/base/strv.h"
#include "lib/rpc/internal.h"

static void wipe_and_free(void *pointer)
{
    if (pointer)
        explicit_bzero(pointer, malloc_usable_size(pointer));
    free(pointer);
}

static void *allocate(void *context, size_t size)
{
    (void)context;
    return malloc(size);
}

/* File contents and output are not worth a second pass; all that is secret is small. */
static void release(void *context, void *pointer)
{
    (void)context;
    if (malloc_usable_size(pointer) <= 16384)
        wipe_and_free(pointer);
    else
        free(pointer);
}

static ProtobufCAllocator allocator = {.alloc = allocate, .free = release};

grpc_byte_buffer *rpc_pack(const void *message, bool sensitive)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    grpc_slice slice =
        sensitive ? grpc_slice_new(xmalloc(size), size, wipe_and_free) : grpc_slice_malloc(size);
    protobuf_c_message_pack(message, GRPC_SLICE_START_PTR(slice));
    grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(&slice, 1);
    grpc_slice_unref(slice);
    return buffer;
}

static void *unpack_slices(grpc_slice_buffer *slices, const ProtobufCMessageDescriptor *type, bool sensitive)
{
    if (slices->count == 1)
        return protobuf_c_message_unpack(type, &allocator, slices->length,
                                         GRPC_SLICE_START_PTR(slices->slices[0]));

    autofree uint8_t *joined = xmalloc(slices->length);
    uint8_t *end = joined;
    for (size_t i = 0; i < slices->count; i++)
        end = mempcpy(end, GRPC_SLICE_START_PTR(slices->slices[i]), GRPC_SLICE_LENGTH(slices->slices[i]));
    void *message = protobuf_c_message_unpack(type, &allocator, slices->length, joined);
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

void rpc_message_free(void *message)
{
    protobuf_c_message_free_unpacked(message, &allocator);
}

void rpc_message_free_at(void *address_of_pointer)
{
    rpc_message_free(take_at(address_of_pointer));
}

ProtobufCBinaryData rpc_bytes(const char *text)
{
    return (ProtobufCBinaryData){.len = text ? strlen(text) : 0, .data = (uint8_t *)text};
}

ProtobufCBinaryData *rpc_bytes_list(const char *const *texts, size_t *count)
{
    *count = list_length(texts);
    ProtobufCBinaryData *list = xcalloc(*count, sizeof *list);
    for (size_t i = 0; i < *count; i++)
        list[i] = rpc_bytes(texts[i]);
    return list;
}

char *rpc_text(ProtobufCBinaryData bytes)
{
    if (!bytes.len)
        return xstrdup("");
    return memchr(bytes.data, '\0', bytes.len) ? NULL : xstrndup((const char *)bytes.data, bytes.len);
}
