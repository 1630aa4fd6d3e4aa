#include "programs/sim/run.h"

#include <math.h>
#include <sys/param.h>

#include "core/plugin/instance.h"

struct session {
    struct player player;
    struct instance_world world;
    const struct run *run;
    struct instance *estimator;
    struct chance chance;
    struct times decision_times;
    int64_t spent_failing;
};

static int64_t virtual_now(struct instance_world *world)
{
    return CONTAINER_OF(world, struct session, world)->run->result->time;
}

static void seeded_random(struct instance_world *world, void *buffer, size_t size)
{
    chance_fill(&CONTAINER_OF(world, struct session, world)->chance, buffer, size);
}

static int decide(struct player *player, const struct warmcell_observation *observation,
                  struct warmcell_decision *decision, struct error *err)
{
    struct session *self = CONTAINER_OF(player, struct session, player);
    struct result *result = self->run->result;
    result->time = observation->now;
    result->decisions++;
    result->calls++;
    int64_t began = clock_now();
    bool failed = instance_decide(self->estimator, observation, decision, err) < 0;
    int64_t took = clock_now() - began;
    result->calls++;

    if (self->run->timed)
        times_add(&self->decision_times, took);
    self->spent_failing += failed && took > 100 * MILLISECOND ? took : 0;
    if (self->spent_failing > 2 * self->run->call_timeout)
        return error_wrap(err, "it has taken %s over calls that failed, which is more than twice --patience",
                          format_duration(self->spent_failing).text);
    return failed;
}

static void claimed(struct player *player, size_t claims)
{
    atomic_store_explicit(&CONTAINER_OF(player, struct session, player)->run->result->claims_played, claims,
                          memory_order_relaxed);
}

/* By nearest rank, of `sorted` after as many zeros as make up `count`. */
static int64_t percentile(const struct times *sorted, uint64_t count, uint64_t percent)
{
    uint64_t rank = (count * percent + 99) / 100;
    uint64_t zeros = count - sorted->count;
    return rank > zeros ? sorted->items[rank - zeros - 1] : 0;
}

static void describe_waits(struct times *waits, struct result *result)
{
    times_sort(waits);
    result->p99_wait = percentile(waits, result->score.claims, 99);
    result->max_wait = percentile(waits, result->score.claims, 100);
    uint64_t last = 0;
    for (int i = 0; waits->count && i < WAIT_POINTS; i++) {
        uint64_t claims = (uint64_t)llround(pow((double)waits->count, (double)i / (WAIT_POINTS - 1)));
        if (claims > last)
            result->waits[result->wait_count++] =
                (struct wait_point){waits->items[waits->count - claims], claims};
        last = claims;
    }
}

/* Few points up to the size that has half of the hits, and many from there to the one that has all. */
static void describe_frontier(const struct frontier *frontier, struct result *result)
{
    const int few = FRONTIER_POINTS / 8;
    uint64_t half = frontier_reaching(frontier, result->score.claims / 2).size;
    uint64_t all = frontier_reaching(frontier, result->score.claims).size;
    uint32_t last = 0;
    for (int i = 1; i <= FRONTIER_POINTS; i++) {
        uint32_t size =
            (uint32_t)(i < few ? half * i / few : half + (all - half) * (i - few) / (FRONTIER_POINTS - few));
        if (size > last)
            result->frontier[result->frontier_count++] = frontier_at(frontier, size);
        last = size;
    }
}

static void size_in_hindsight(const struct run *run, const struct frontier *frontier)
{
    const struct times *claims = &run->scenario.trace->claims;
    size_t scored = 0;
    for (size_t i = 0; i < claims->count; i++)
        scored += claims->items[i] >= run->scenario.warmup;
    const struct pool_limits *limits = &run->scenario.limits;
    uint32_t size =
        frontier_reaching(frontier, (uint64_t)ceil((double)scored * limits->hit_goal - 1e-9)).size;
    run->result->size = MAX(limits->min, MIN(size, limits->max));
    options_find(&run->candidate->choice.options, "size")->integer = run->result->size;
}

static int play_estimator(struct session *self, struct error *err)
{
    const struct run *run = self->run;
    struct result *result = run->result;
    const struct instance_setup setup = {.pool = run->scenario.pool, .world = &self->world};
    result->calls++;
    self->estimator = instance_open(&run->candidate->choice, &setup, err);
    result->calls++;
    result->opened = self->estimator;
    if (!self->estimator)
        return error_result(err);
    int status = play(&run->scenario, &self->player, &result->score, err);
    result->calls++;
    instance_close(self->estimator);
    result->calls++;
    return status;
}

void run_play(void *argument)
{
    const struct run *run = argument;
    struct result *result = run->result;
    autofrontier struct frontier frontier;
    autotimes struct times waits = {0};
    struct session self = {.player = {decide, claimed, &waits, {run->series, run->plot}},
                           .world = {virtual_now, seeded_random},
                           .run = run,
                           .chance = chance_for(run->scenario.seed, FOR_THE_PLUGIN)};
    frontier_init(&frontier, &run->scenario);
    if (run->candidate->sized_in_hindsight)
        size_in_hindsight(run, &frontier);
    result->failed = play_estimator(&self, &result->err) < 0;
    if (!result->failed) {
        double fixed_cost = frontier_cost_of(&frontier, result->score.hits);
        result->vs_fixed = fixed_cost > 0 ? (double)result->score.cost / fixed_cost : NAN;
        describe_waits(&waits, result);
        if (run->with_frontier)
            describe_frontier(&frontier, result);
    }

    struct times *took = &self.decision_times;
    times_sort(took);
    result->p50_decision = percentile(took, took->count, 50);
    result->p99_decision = percentile(took, took->count, 99);
    result->max_decision = percentile(took, took->count, 100);
    times_clear(took);
    result->finished = true;
}

double run_hit_rate(const struct run *run)
{
    return (double)run->result->score.hits / (double)run->result->score.claims;
}

double run_mean_cost(const struct run *run, double cost)
{
    int64_t scored = scenario_scored_time(&run->scenario, 0, NEVER);
    return scored ? cost / (double)scored : NAN;
}
