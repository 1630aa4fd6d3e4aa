/* The channel: the one socket between a shim and its guest. Both are on one machine, so numbers are in its
 * byte order.
 *
 * A call is a stream, whose number is higher than that of any before it. Its DATA is gRPC's own bytes, cut
 * anywhere. Each side may send only as much DATA as it has credit for, so a call whose reader is slow holds
 * up no other. Frames of the other kinds have stream 0. */
#pragma once

#include "lib/base/buffer.h"

enum {
    /* A snapshot may hold a guest that is older than its shim, so raise it with any change here. */
    CHANNEL_VERSION = 1,
    /* What the guest may send of a new stream. The shim may send CALL_REQUEST_WINDOW. */
    CHANNEL_FIRST_CREDIT = 32 << 10,
    CHANNEL_LARGEST_DATA = 256 << 10,
    CHANNEL_LARGEST_CONTROL = 1024,
};

enum frame_kind {
    /* Both ways. */
    FRAME_DATA,
    FRAME_CREDIT, /* a uint64_t: that much more DATA may follow */

    /* From the shim. */
    FRAME_OPEN,       /* the path of a method */
    FRAME_END,        /* no DATA follows */
    FRAME_CANCEL,     /* the client has gone, and the shim ignores the rest of the stream */
    FRAME_PING,       /* asks for a PONG */
    FRAME_LOW_MEMORY, /* a uint64_t, the pool's `memory`: asks to end the command that uses the most */

    /* From the guest. */
    FRAME_HELLO,  /* a uint64_t, its version; the first frame, sent when it can run a command */
    FRAME_STATUS, /* one byte of gRPC's code, a reason or none, NUL, and a text; the end of a stream */
    FRAME_PONG,
    FRAME_IDLE,         /* a struct idle_report */
    FRAME_MEMORY_FREED, /* the answer to LOW_MEMORY, once that command has ended */

    FRAME_KINDS,
};

struct frame_header {
    uint64_t stream;
    uint32_t kind;
    uint32_t length; /* of what follows */
};

/* No call is open, and no process of the user's is alive. */
struct idle_report {
    uint64_t last_stream; /* that the guest has seen; a later one makes the report stale */
    uint64_t wake_ms;     /* when it has work again, if it is stopped meanwhile; 0 for never */
};

struct frame {
    uint64_t stream;
    enum frame_kind kind;
    const uint8_t *data;
    size_t size;
};

/* `size` is within the limit of its kind. */
void frame_write(struct buffer *output, enum frame_kind kind, uint64_t stream, const void *data, size_t size);
void frame_write_number(struct buffer *output, enum frame_kind kind, uint64_t stream, uint64_t number);
/* As many DATA frames as it takes. */
void frame_write_data(struct buffer *output, uint64_t stream, const uint8_t *data, size_t size);
/* Of a frame whose kind has one. */
uint64_t frame_number(const struct frame *frame);

/* It allocates nothing, whatever it is fed. All zero to begin with. */
struct frame_reader {
    struct frame_header header;
    size_t header_size; /* so far */
    size_t payload_size;
    uint8_t payload[CHANNEL_LARGEST_CONTROL];
};

/* Takes the next frame from the front of `*data`, and moves that past it. A frame's size fits its kind, and
 * DATA comes in pieces as it arrives. Returns 1 with a frame that lasts until the next call, 0 when it has
 * used all the bytes, and -1 for a frame that is malformed. */
int frame_read(struct frame_reader *reader, const uint8_t **data, size_t *size, struct frame *frame);

/* A socket pair for a channel. Returns -1 with errno. */
int channel_make(int ends[2]);
