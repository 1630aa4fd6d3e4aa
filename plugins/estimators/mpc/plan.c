#include "plugins/estimators/mpc/plan.h"

#include <math.h>
#include <stdbool.h>

struct grid plan_grid(const struct problem *problem)
{
    double lowest =
        fmin(problem->most, isfinite(problem->starts_per_stage) ? fmax(problem->stock, 0) : INFINITY);
    double highest = fmax(problem->stock, problem->least);
    double backlog = 0; /* of the claims from a stage on, beyond what the starts can make good */
    for (int i = problem->stage_count; i-- > 0;) {
        const struct stage *stage = &problem->stages[i];
        const struct outlook *outlook = &stage->outlook;
        backlog =
            fmax(0, backlog + stage->claims.mean + sqrt(stage->claims.variance) - problem->starts_per_stage);
        lowest = fmin(lowest, fmin(distribution_floor(outlook->count), distribution_floor(outlook->queue)));
        highest = fmax(highest, distribution_ceiling(outlook->queue) + backlog);
    }
    return grid_between(lowest, highest);
}

/* The two outcomes that have a negative binomial's first three moments. */
struct outcomes {
    double claims[2];
    double chance[2];
};

static struct outcomes outcomes_of(struct distribution claims)
{
    double mean = fmax(claims.mean, 1e-9);
    double variance = fmax(claims.variance, mean);
    double lean = variance / mean - 0.5;
    double reach = sqrt(variance + lean * lean);
    double high_chance = (1 - lean / reach) / 2;
    return (struct outcomes){{fmax(0, mean + lean - reach), mean + lean + reach},
                             {1 - high_chance, high_chance}};
}

/* Between the levels, and under them, where each sandbox that is lacking adds `shortage`. */
static double cost_at(const double *costs, int count, double index, double shortage)
{
    if (index <= 0)
        return costs[0] - index * shortage;
    if (index >= count - 1)
        return costs[count - 1];
    int below = (int)index;
    return costs[below] + (index - below) * (costs[below + 1] - costs[below]);
}

/* Adds to `future` the least cost that can be reached from each level once `drop` levels are claimed. `costs`
 * are of being at a level in the next stage, and `discarding` of being there with the right to discard. */
static void add_outcome(const struct problem *problem, const struct grid *grid, int allowed,
                        const double *costs, const double *discarding, double drop, double chance,
                        double *future)
{
    double rise = problem->starts_per_stage / grid->step;
    double shortage = problem->miss_price * grid->step;
    int window[MOST_LEVELS]; /* the levels in reach that no higher one in reach beats, so the first is best */
    int head = 0;
    int tail = 0;
    int next = 0;
    for (int i = 0; i < grid->count; i++) {
        double left = i - drop;
        double reach = fmin(left + rise, allowed - 1);
        for (; next <= reach; window[tail++] = next++)
            while (tail > head && costs[window[tail - 1]] >= costs[next])
                tail--;
        while (head < tail && window[head] < left)
            head++;
        double best = cost_at(discarding, grid->count, left, shortage);
        double furthest = cost_at(costs, grid->count, reach, shortage);
        if (reach > left && furthest < best)
            best = furthest;
        if (head < tail && costs[window[head]] < best)
            best = costs[window[head]];
        future[i] += chance * best;
    }
}

static bool is_alike(const struct outlook *a, const struct outlook *b)
{
    return fabs(a->count.mean - b->count.mean) <= 0.05 * sqrt(a->count.variance) &&
           fabs(a->rate - b->rate) <= 0.1 * a->rate;
}

static int index_of(const struct grid *grid, double level)
{
    return (int)fmax(0, fmin(ceil((level - grid->lowest) / grid->step), grid->count - 1));
}

struct plan plan_solve(const struct problem *problem, const struct grid *grid, const struct curves *first)
{
    int allowed = index_of(grid, problem->most) + 1;
    double discard = problem->lead_time * grid->step;
    double costs[MOST_LEVELS] = {0};
    double discarding[MOST_LEVELS] = {0};
    struct curves later;
    const struct curves *curves = first;
    const struct outlook *drawn = &problem->stages->outlook;
    for (int k = problem->stage_count; k-- > 0;) {
        const struct stage *stage = &problem->stages[k];
        if (is_alike(&problem->stages->outlook, &stage->outlook)) {
            curves = first;
        } else {
            if (curves == first || !is_alike(drawn, &stage->outlook))
                curves_compute(&later, grid, drawn = &stage->outlook);
            curves = &later;
        }

        double future[MOST_LEVELS] = {0};
        struct outcomes outcomes = outcomes_of(stage->claims);
        for (int i = 0; i < 2 && k + 1 < problem->stage_count; i++)
            add_outcome(problem, grid, allowed, costs, discarding, outcomes.claims[i] / grid->step,
                        outcomes.chance[i], future);
        for (int i = 0; i < grid->count; i++) {
            costs[i] = future[i] +
                       problem->stage_length * (curves->idle[i] + problem->miss_price * curves->misses[i]);
            discarding[i] =
                i && discarding[i - 1] + discard < costs[i] ? discarding[i - 1] + discard : costs[i];
        }
    }

    int best = index_of(grid, problem->least);
    for (int i = best; i < allowed; i++)
        best = costs[i] < costs[best] - 1e-9 * fabs(costs[best]) ? i : best;
    int keep = grid->count - 1;
    while (keep > best && discarding[keep] < costs[keep])
        keep--;
    return (struct plan){grid_level(grid, best), keep == grid->count - 1 ? INFINITY : grid_level(grid, keep)};
}
