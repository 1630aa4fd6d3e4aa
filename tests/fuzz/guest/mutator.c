/* Changes one field of one request, and mends the lengths around it. Else nearly every change to the length
 * of a path would only make its request malformed. */
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/guest/steps.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

enum {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
};

/* Past the end when it is cut off. */
static size_t read_varint(const uint8_t *data, size_t size, size_t at, size_t *value)
{
    *value = 0;
    for (int shift = 0; at < size; shift += 7) {
        *value |= shift < 28 ? (size_t)(data[at] & 0x7f) << shift : 0;
        if (data[at++] < 0x80)
            return at;
    }
    return size + 1;
}

/* Where the length of a random field with bytes starts, or 0. All of our field numbers take one byte. */
static size_t pick_field(const uint8_t *data, size_t size, unsigned *seed)
{
    size_t picked = 0;
    int seen = 0;
    for (size_t at = 0, value = 0; at < size;) {
        int type = data[at++] & 7;
        size_t end = read_varint(data, size, at, &value) + (type == WIRE_BYTES ? value : 0);
        if (end > size || (type != WIRE_VARINT && type != WIRE_BYTES))
            return 0;
        if (type == WIRE_BYTES && rand_r(seed) % ++seen == 0)
            picked = at;
        at = end;
    }
    return picked;
}

static size_t mutate_message(uint8_t *data, size_t size, size_t capacity, unsigned *seed);

/* Mutates the `length` bytes at `start`, whose length is in the `width` bytes before. That becomes two bytes
 * of `bits` bits each; protobuf allows a varint to be longer than it need be. */
static size_t mutate_part(uint8_t *data, size_t size, size_t capacity, size_t start, size_t width,
                          size_t length, int bits, unsigned *seed)
{
    uint8_t part[LARGEST_STEP];
    size_t rest = size - length - width + 2;
    if (length > sizeof part || rest + length >= capacity)
        return size;
    memcpy(part, data + start, length);
    size_t changed = mutate_message(part, length, MIN(sizeof part, capacity - rest), seed);
    uint8_t *at = data + start - width;
    memmove(at + 2 + changed, data + start + length, size - start - length);
    memcpy(at + 2, part, changed);
    at[0] = (uint8_t)(bits == 7 ? changed | 0x80 : changed);
    at[1] = (uint8_t)(changed >> bits);
    return rest + changed;
}

static size_t mutate_message(uint8_t *data, size_t size, size_t capacity, unsigned *seed)
{
    size_t at = rand_r(seed) % 4 ? pick_field(data, size, seed) : 0;
    if (!at)
        return LLVMFuzzerMutate(data, size, capacity);
    size_t length = 0;
    size_t start = read_varint(data, size, at, &length);
    return mutate_part(data, size, capacity, start, start - at, length, 7, seed);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    size_t steps[MOST_STEPS];
    size_t count = 0;
    for (size_t at = 0; at + STEP_HEAD <= size && count < MOST_STEPS;
         at += STEP_HEAD + step_size(data + at, size - at))
        steps[count++] = at;
    if (!count || rand_r(&seed) % 4 == 0)
        return LLVMFuzzerMutate(data, size, capacity);
    size_t at = steps[(size_t)rand_r(&seed) % count];
    return mutate_part(data, size, capacity, at + STEP_HEAD, 2, step_size(data + at, size - at), 8, &seed);
}
