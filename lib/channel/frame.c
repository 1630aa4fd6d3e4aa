#include "lib/channel/frame.h"

#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

static const struct shape {
    bool has_stream;
    uint32_t shortest;
    uint32_t longest;
} shapes[FRAME_KINDS] = {
    [FRAME_DATA] = {true, 1, CHANNEL_LARGEST_DATA},
    [FRAME_CREDIT] = {true, sizeof(uint64_t), sizeof(uint64_t)},
    [FRAME_OPEN] = {true, 1, CHANNEL_LARGEST_CONTROL},
    [FRAME_END] = {true, 0, 0},
    [FRAME_CANCEL] = {true, 0, 0},
    [FRAME_PING] = {false, 0, 0},
    [FRAME_LOW_MEMORY] = {false, sizeof(uint64_t), sizeof(uint64_t)},
    [FRAME_HELLO] = {false, sizeof(uint64_t), sizeof(uint64_t)},
    [FRAME_STATUS] = {true, 1, CHANNEL_LARGEST_CONTROL},
    [FRAME_PONG] = {false, 0, 0},
    [FRAME_IDLE] = {false, sizeof(struct idle_report), sizeof(struct idle_report)},
    [FRAME_MEMORY_FREED] = {false, 0, 0},
};

void frame_write(struct buffer *output, enum frame_kind kind, uint64_t stream, const void *data, size_t size)
{
    const struct frame_header header = {stream, kind, (uint32_t)size};
    uint8_t *payload = mempcpy(buffer_extend(output, sizeof header + size), &header, sizeof header);
    if (size)
        memcpy(payload, data, size);
}

void frame_write_number(struct buffer *output, enum frame_kind kind, uint64_t stream, uint64_t number)
{
    frame_write(output, kind, stream, &number, sizeof number);
}

void frame_write_data(struct buffer *output, uint64_t stream, const uint8_t *data, size_t size)
{
    for (size_t done = 0; done < size; done += CHANNEL_LARGEST_DATA)
        frame_write(output, FRAME_DATA, stream, data + done, MIN(size - done, CHANNEL_LARGEST_DATA));
}

uint64_t frame_number(const struct frame *frame)
{
    uint64_t number = 0;
    memcpy(&number, frame->data, sizeof number);
    return number;
}

static bool is_well_formed(const struct frame_header *header)
{
    const struct shape *shape = header->kind < FRAME_KINDS ? &shapes[header->kind] : NULL;
    return shape && shape->has_stream == (header->stream != 0) && header->length >= shape->shortest &&
           header->length <= shape->longest;
}

/* Moves bytes to `target`, unless that is NULL, until `*have` is `wanted`. Returns how many. */
static size_t take(void *target, size_t *have, size_t wanted, const uint8_t **data, size_t *size)
{
    size_t count = MIN(wanted - *have, *size);
    if (target)
        memcpy((uint8_t *)target + *have, *data, count);
    *have += count;
    *data += count;
    *size -= count;
    return count;
}

int frame_read(struct frame_reader *reader, const uint8_t **data, size_t *size, struct frame *frame)
{
    const struct frame_header *header = &reader->header;
    take(&reader->header, &reader->header_size, sizeof *header, data, size);
    if (reader->header_size < sizeof *header)
        return 0;
    if (!is_well_formed(header))
        return -1;

    bool is_data = header->kind == FRAME_DATA;
    *frame = (struct frame){header->stream, header->kind, is_data ? *data : reader->payload, header->length};
    size_t count = take(is_data ? NULL : reader->payload, &reader->payload_size, header->length, data, size);
    bool is_whole = reader->payload_size == header->length;
    if (is_whole)
        reader->header_size = reader->payload_size = 0;
    if (is_data)
        frame->size = count;
    return is_data ? count > 0 : is_whole;
}

int channel_make(int ends[2])
{
    const int size = 1 << 20;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    for (int i = 0; i < 2; i++) /* only root may pass the host's limit */
        if (setsockopt(ends[i], SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof size) < 0)
            setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
    return 0;
}
