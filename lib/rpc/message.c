/* protobuf-c's messages, and their `bytes` fields. */
#include <malloc.h>
#include <string.h>

#include "lib/base/strv.h"
#include "lib/rpc/methods.h"

void rpc_wipe_and_free(void *pointer)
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
        rpc_wipe_and_free(pointer);
    else
        free(pointer);
}

static ProtobufCAllocator allocator = {.alloc = allocate, .free = release};

void *rpc_message_unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size)
{
    return protobuf_c_message_unpack(type, &allocator, size, data);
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
