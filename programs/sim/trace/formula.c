/* Traces that are drawn from a seed. */
#include <math.h>
#include <string.h>
#include <warmcell/estimator.h>

#include "core/plugin/options.h"
#include "lib/base/text.h"
#include "programs/sim/chance.h"
#include "programs/sim/trace/trace.h"

#define PREFIX "poisson:"

static const struct warmcell_option schema[] = {
    {.name = "rate", .type = WARMCELL_OPTION_NUMBER, .maximum = 1e9},
    {.name = "duration", .type = WARMCELL_OPTION_DURATION, .minimum = 1, .maximum = 3650 * DAY},
    {.name = "burst_rate", .type = WARMCELL_OPTION_NUMBER, .maximum = 1e9},
    {.name = "burst", .type = WARMCELL_OPTION_DURATION, .minimum = 1, .maximum = 3650 * DAY},
    {.name = "every", .type = WARMCELL_OPTION_DURATION, .minimum = 1, .maximum = 3650 * DAY},
    {0},
};

bool trace_is_formula(const char *name)
{
    return text_after(name, PREFIX);
}

static int read_terms(const char *text, struct options *terms, struct error *err)
{
    autofree char *copy = xstrdup(text);
    if (options_init(terms, schema, err) < 0)
        return error_result(err);
    for (char *rest = copy, *value = NULL; (value = strsep(&rest, ","));) {
        if (!*value)
            continue;
        const char *name = strsep(&value, "=");
        struct option_value *term = options_find(terms, name);
        if (!term) {
            autofree char *suggestion = options_suggest(terms, name);
            return error_set(err, EINVAL, "there is no term \"%s\"%s", name, suggestion);
        }
        if (option_set(term, value ? value : "", err) < 0)
            return error_wrap(err, "%s", name);
    }

    if (!options_get(terms, "rate")->given || !options_get(terms, "duration")->given)
        return error_set(err, EINVAL, "it needs a rate and a duration, like " PREFIX "rate=5,duration=2h");
    const struct option_value *burst = options_get(terms, "burst");
    const struct option_value *every = options_get(terms, "every");
    if (burst->given != every->given || burst->given != options_get(terms, "burst_rate")->given ||
        burst->integer > every->integer)
        return error_set(err, EINVAL, "burst_rate, burst and every go together, with burst at most every");
    return 0;
}

/* Poisson claims during the first `length` of each `period`. */
static int draw(struct times *claims, struct chance chance, double rate, int64_t length, int64_t period,
                int64_t duration, struct error *err)
{
    if (rate * seconds_of((double)duration) * (double)length / (double)period > 1.01 * MAX_CLAIMS)
        return error_set(err, E2BIG, "a trace is limited to %d claims", MAX_CLAIMS);
    for (double active = 0; rate > 0;) {
        active -= log(chance_share(&chance)) / rate * SECOND;
        double time = floor(active / (double)length) * (double)period + fmod(active, (double)length);
        if (!(time < (double)duration))
            break;
        times_add(claims, (int64_t)time);
    }
    return 0;
}

int trace_draw(struct trace *trace, const char *formula, uint64_t seed, struct error *err)
{
    *trace = (struct trace){.name = xstrdup(formula), .utc_at_zero = WARMCELL_UNKNOWN_TIME};
    autooptions struct options terms = {0};
    if (read_terms(formula + strlen(PREFIX), &terms, err) < 0)
        return error_wrap(err, "%s", formula);

    struct times *claims = &trace->claims;
    int64_t duration = options_get(&terms, "duration")->integer;
    int64_t every = options_get(&terms, "every")->integer;
    if (draw(claims, chance_for(seed, FOR_CLAIMS), options_get(&terms, "rate")->number, duration, duration,
             duration, err) < 0 ||
        (every && draw(claims, chance_for(seed, FOR_BURSTS), options_get(&terms, "burst_rate")->number,
                       options_get(&terms, "burst")->integer, every, duration, err) < 0))
        return error_wrap(err, "%s", formula);
    if (!claims->count)
        return error_set(err, EINVAL, "%s: no claim was drawn; raise the rate or the duration", formula);
    if (every)
        times_sort(claims);
    for (size_t i = claims->count; i-- > 0;)
        claims->items[i] -= claims->items[0];
    return 0;
}
