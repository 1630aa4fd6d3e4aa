#include "programs/guest/commands/backlog.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/memory.h"

static void mark(uint8_t *bits, size_t at, size_t end, bool value)
{
    while (at < end) {
        size_t whole = at % CHAR_BIT ? 0 : (end - at) / CHAR_BIT;
        if (whole)
            memset(bits + at / CHAR_BIT, value ? UINT8_MAX : 0, whole);
        else if (value)
            setbit(bits, at);
        else
            clrbit(bits, at);
        at += whole ? whole * CHAR_BIT : 1;
    }
}

static void put(struct backlog *backlog, bool is_stderr, const uint8_t *data, size_t size)
{
    while (size) {
        size_t at = backlog->end % backlog->capacity;
        size_t part = MIN(size, backlog->capacity - at);
        memcpy(backlog->bytes + at, data, part);
        mark(backlog->is_stderr, at, at + part, is_stderr);
        backlog->end += part;
        data += part;
        size -= part;
    }
}

static void resize(struct backlog *backlog, size_t capacity)
{
    struct backlog resized = {.start = backlog->start, .end = backlog->start, .capacity = capacity};
    resized.bytes = capacity ? xcalloc(capacity + capacity / CHAR_BIT + 1, 1) : NULL;
    resized.is_stderr = capacity ? resized.bytes + capacity : NULL;
    while (capacity && resized.end < backlog->end) {
        bool is_stderr = false;
        uint8_t *data = NULL;
        size_t size = backlog_read(backlog, resized.end, SIZE_MAX, &is_stderr, &data);
        put(&resized, is_stderr, data, size);
    }
    free(backlog->bytes);
    *backlog = resized;
}

void backlog_add(struct backlog *backlog, bool is_stderr, const void *data, size_t size)
{
    size_t needed = backlog->end - backlog->start + size;
    if (needed > backlog->capacity)
        resize(backlog, needed + needed / 2);
    put(backlog, is_stderr, data, size);
}

void backlog_drop_before(struct backlog *backlog, uint64_t offset)
{
    backlog->start = MAX(backlog->start, offset);
    if (backlog->start == backlog->end)
        resize(backlog, 0);
}

size_t backlog_read(const struct backlog *backlog, uint64_t offset, size_t most, bool *is_stderr,
                    uint8_t **data)
{
    size_t first = offset % backlog->capacity;
    size_t end = first + MIN(most, MIN(backlog->end - offset, backlog->capacity - first));
    const uint8_t *bits = backlog->is_stderr;
    *is_stderr = isset(bits, first);
    *data = backlog->bytes + first;

    size_t at = first;
    while (at < end && !!isset(bits, at) == *is_stderr)
        at += at % CHAR_BIT == 0 && bits[at / CHAR_BIT] == (*is_stderr ? UINT8_MAX : 0) ? CHAR_BIT : 1;
    return MIN(at, end) - first;
}
