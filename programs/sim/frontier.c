/* In a fixed pool each claim causes one start, so when starts finish does not depend on the size. With S
 * sandboxes ahead of them, claim i gets the one of start i - S. Only a capacity breaks that rule, and then
 * each size is played. */
#include "programs/sim/frontier.h"

#include <math.h>
#include <sys/param.h>

struct fixed_player {
    struct player player;
    uint32_t size;
};

static int keep_size(struct player *player, const struct warmcell_observation *observation,
                     struct warmcell_decision *decision, struct error *err)
{
    (void)err;
    *decision = engine_blank_decision(observation);
    decision->target = CONTAINER_OF(player, struct fixed_player, player)->size;
    return 0;
}

static struct fixed_score play_size(const struct scenario *scenario, uint32_t size, struct times *waits)
{
    struct fixed_player fixed = {{.decide = keep_size, .waits = waits}, size};
    struct score score;
    struct error ignored; /* claims that wait for ever are no hits */
    play(scenario, &fixed.player, &score, &ignored);
    return (struct fixed_score){size, score.hits, (double)score.cost};
}

void frontier_init(struct frontier *frontier, const struct scenario *scenario)
{
    *frontier = (struct frontier){.scenario = *scenario};
    struct pool_limits *limits = &frontier->scenario.limits;
    limits->min = 0;
    limits->max = WARMCELL_NO_LIMIT;
    const struct lead_time *lead_time = &scenario->lead_time;
    bool constant = !lead_time->recorded && lead_time->least == lead_time->most &&
                    limits->max_starting == WARMCELL_NO_LIMIT;
    if (constant || limits->capacity != WARMCELL_NO_LIMIT)
        return;
    struct scenario whole = frontier->scenario;
    whole.warmup = 0;
    play_size(&whole, 0, &frontier->delays); /* the waits of an empty pool are those delays */
    while (frontier->delays.count < scenario->trace->claims.count) /* it gave up on those of centuries */
        times_add(&frontier->delays, 4 * LONGEST_SPAN);
}

void frontier_clear(struct frontier *frontier)
{
    times_clear(&frontier->delays);
}

struct fixed_score frontier_at(const struct frontier *frontier, uint32_t size)
{
    const struct scenario *scenario = &frontier->scenario;
    if (scenario->limits.capacity != WARMCELL_NO_LIMIT)
        return play_size(scenario, size, NULL);

    const struct times *claims = &scenario->trace->claims;
    const int64_t *delays = frontier->delays.items;
    uint64_t hits = 0;
    __int128 idle = 0;
    for (size_t i = 0; size && i < claims->count + size; i++) {
        int64_t ready =
            i < size ? 0 : claims->items[i - size] + (delays ? delays[i - size] : scenario->lead_time.least);
        int64_t taken = i < claims->count ? claims->items[i] : NEVER;
        hits += i < claims->count && ready <= taken && taken >= scenario->warmup;
        idle += scenario_scored_time(scenario, ready, taken);
    }
    return (struct fixed_score){size, hits, (double)idle};
}

struct fixed_score frontier_reaching(const struct frontier *frontier, uint64_t hits)
{
    uint32_t largest =
        (uint32_t)MIN(frontier->scenario.trace->claims.count, frontier->scenario.limits.capacity);
    uint32_t too_small = 0;
    struct fixed_score enough = frontier_at(frontier, hits > 0);
    while (enough.hits < hits && enough.size < largest) {
        too_small = enough.size;
        enough = frontier_at(frontier, MIN(4 * too_small, largest));
    }
    while (enough.hits >= hits && enough.size > too_small + 1) {
        struct fixed_score middle = frontier_at(frontier, (too_small + enough.size) / 2);
        if (middle.hits >= hits)
            enough = middle;
        else
            too_small = middle.size;
    }
    return enough;
}

double frontier_cost_of(const struct frontier *frontier, uint64_t hits)
{
    struct fixed_score above = frontier_reaching(frontier, hits);
    if (!hits || above.hits < hits)
        return NAN;
    if (above.hits == hits)
        return above.cost;
    struct fixed_score below = frontier_at(frontier, above.size - 1);
    return below.cost +
           (above.cost - below.cost) * (double)(hits - below.hits) / (double)(above.hits - below.hits);
}
