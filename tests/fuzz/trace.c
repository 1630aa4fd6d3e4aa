/* Any file is refused with a message, or gives claims that are in order. The first byte picks the options. */
#include "programs/sim/trace/trace.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "tests/fuzz/target.h"

static void check(const struct trace *trace)
{
    assert(trace->claims.count > 0 && trace->claims.items[0] == 0);
    for (size_t i = 1; i < trace->claims.count; i++)
        assert(trace->claims.items[i - 1] <= trace->claims.items[i]);
    assert(!trace->durations.count || trace->durations.count == trace->claims.count);
    for (size_t i = 0; i < trace->durations.count; i++)
        assert(trace->durations.items[i] >= 0 || trace->durations.items[i] == NO_DURATION);
    for (size_t i = 0; i < trace->lead_times.count; i++)
        assert(trace->lead_times.items[i] >= (i ? trace->lead_times.items[i - 1] : 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    log_configure(LEVEL_ERROR, false);
    const struct trace_options options = {.time_column = data[0] & 1 ? "at" : NULL,
                                          .pool = data[0] & 2 ? "a" : NULL,
                                          .time_unit =
                                              data[0] & 4 ? trace_time_unit(data[0] & 8 ? "ns" : "ms") : 0};
    const char *path = input_file(data + 1, size - 1);
    struct trace trace;
    struct error err = {0};
    if (trace_read(&trace, path, &options, &err) == 0)
        check(&trace);
    else
        assert(err.code > 0 && text_after(err.text, path));
    trace_clear(&trace);
    return 0;
}
