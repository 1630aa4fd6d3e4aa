#include "programs/dns-gate/gate.h"

/* Returns as frame_read() does. */
static int fill(int fd, uint8_t *buffer, size_t wanted, size_t *have)
{
    ssize_t length = recv(fd, buffer, wanted, 0);
    if (length <= 0)
        return length < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
    *have += (size_t)length;
    return (size_t)length == wanted;
}

int frame_read(struct frame *frame, int fd, size_t limit)
{
    const size_t header = sizeof frame->length;
    if (frame->have < header) {
        int state = fill(fd, frame->length + frame->have, header - frame->have, &frame->have);
        if (state <= 0)
            return state;
        frame->size = (size_t)frame->length[0] << 8 | frame->length[1];
        if (!frame->size || frame->size > limit)
            return -1;
        frame->bytes = xmalloc(frame->size);
    }
    return fill(fd, frame->bytes + frame->have - header, header + frame->size - frame->have, &frame->have);
}

void frame_clear(struct frame *frame)
{
    free(frame->bytes);
    *frame = (struct frame){0};
}

bool frame_send(int fd, struct wire wire)
{
    uint8_t length[] = {(uint8_t)(wire.size >> 8), (uint8_t)wire.size};
    struct iovec parts[] = {{length, sizeof length}, {wire.bytes, wire.size}};
    return sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)}, MSG_NOSIGNAL) ==
           (ssize_t)(sizeof length + wire.size);
}
