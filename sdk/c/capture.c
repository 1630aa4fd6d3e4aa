#include "sdk/c/capture.h"

#include <string.h>
#include <sys/param.h>

#include "lib/base/memory.h"

static void cut_middle(struct capture *capture)
{
    size_t head = capture->limit / 2;
    size_t tail = capture->limit - head;
    if (capture->length <= capture->limit)
        return;
    memmove(capture->data + head, capture->data + capture->length - tail, tail);
    capture->length = capture->limit;
}

/* It cuts only at one and a half times the limit, so that each byte is moved about once. */
void capture_add(struct capture *capture, const char *data, size_t size)
{
    if (capture->length > capture->limit + capture->limit / 2)
        cut_middle(capture);
    if (capture->length + size >= capture->capacity) {
        capture->capacity = MAX(capture->length + size + 1, capture->capacity + capture->capacity / 2);
        capture->data = xrealloc(capture->data, capture->capacity, 1);
    }
    if (size)
        memcpy(capture->data + capture->length, data, size);
    capture->length += size;
    capture->total += size;
}

struct warmcell_output capture_finish(struct capture *capture)
{
    capture_add(capture, "", 0);
    cut_middle(capture);
    capture->data[capture->length] = '\0';
    uint64_t cut = capture->total - capture->length;
    return (struct warmcell_output){capture->data, capture->length,
                                    cut ? capture->limit / 2 : capture->length, cut};
}
