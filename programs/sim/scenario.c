#include "programs/sim/scenario.h"

#include <string.h>
#include <sys/param.h>

#include "lib/base/units.h"

int lead_time_parse(const char *text, struct lead_time *lead_time, struct error *err)
{
    *lead_time = (struct lead_time){.text = text, .recorded = strcmp(text, "recorded") == 0};
    if (lead_time->recorded)
        return 0;
    const char *dots = strstr(text, "..");
    autofree char *least = xstrndup(text, dots ? (size_t)(dots - text) : strlen(text));
    if (parse_duration(least, &lead_time->least, err) < 0 ||
        parse_duration(dots ? dots + 2 : text, &lead_time->most, err) < 0)
        return error_set(err, EINVAL, "%s, a range like 60s..120s, or \"recorded\"", err->text);
    if (lead_time->least > lead_time->most)
        return error_set(err, EINVAL, "\"%s\" ends before it starts", text);
    return lead_time->most > DAY ? error_set(err, EINVAL, "\"%s\" is more than a day", text) : 0;
}

int64_t scenario_draw_lead_time(const struct scenario *scenario, struct chance *chance)
{
    const struct lead_time *lead_time = &scenario->lead_time;
    const struct times *recorded = &scenario->trace->lead_times;
    if (lead_time->recorded)
        return recorded->items[chance_below(chance, recorded->count)];
    return lead_time->least +
           (int64_t)chance_below(chance, (uint64_t)(lead_time->most - lead_time->least) + 1);
}

int64_t scenario_scored_time(const struct scenario *scenario, int64_t from, int64_t to)
{
    int64_t end = MIN(to, trace_span(scenario->trace));
    return MAX(0, end - MAX(from, scenario->warmup));
}
