#include "programs/sim/play.h"

#include <string.h>
#include <sys/param.h>

struct played_sandbox {
    struct sandbox sandbox;
    int64_t lead_time;
    struct timer start;
    STAILQ_ENTRY(played_sandbox) next_due;
};

struct played_claim {
    struct claim claim;
    int64_t arrived_at;
    bool hit;
};

struct stage {
    const struct scenario *scenario;
    struct player *player;
    struct score *score;
    struct engine engine;
    struct pool pool;
    int64_t now;
    size_t next_claim;
    struct timers starts;
    STAILQ_HEAD(, played_sandbox) due; /* their bind or their end takes no time, and is not yet answered */
    bool stocking;                     /* until the first target is ready */
    struct chance first_stock;
    struct chance later_starts;
};

static struct stage *stage_of(struct pool *pool)
{
    return CONTAINER_OF(pool, struct stage, pool);
}

static struct played_sandbox *played(struct sandbox *sandbox)
{
    return CONTAINER_OF(sandbox, struct played_sandbox, sandbox);
}

static bool is_scored(const struct stage *stage, int64_t time)
{
    return time >= stage->scenario->warmup && time <= trace_span(stage->scenario->trace);
}

static struct sandbox *create(struct pool *pool)
{
    struct stage *stage = stage_of(pool);
    struct played_sandbox *self = xmalloc(sizeof *self);
    *self = (struct played_sandbox){
        .sandbox.untimed = stage->stocking,
        .lead_time = scenario_draw_lead_time(stage->scenario,
                                             stage->stocking ? &stage->first_stock : &stage->later_starts)};
    timer_set(&stage->starts, &self->start, stage->now + (stage->stocking ? 0 : self->lead_time), NULL);
    return &self->sandbox;
}

static void bind(struct sandbox *sandbox, struct claim *claim)
{
    struct stage *stage = stage_of(sandbox->pool);
    const struct played_claim *self = CONTAINER_OF(claim, struct played_claim, claim);
    played(sandbox)->lead_time = 0; /* it was used, so its start is no waste */
    STAILQ_INSERT_TAIL(&stage->due, played(sandbox), next_due);
    if (!is_scored(stage, self->arrived_at))
        return;
    stage->score->claims++;
    stage->score->hits += self->hit;
    stage->score->waited += stage->now - self->arrived_at;
    if (!self->hit && stage->player->waits)
        times_add(stage->player->waits, stage->now - self->arrived_at);
}

static void grant(struct claim *claim)
{
    (void)claim;
}

static void end(struct claim *claim, enum outcome outcome)
{
    (void)outcome;
    free(CONTAINER_OF(claim, struct played_claim, claim));
}

static void destroy(struct sandbox *sandbox)
{
    struct stage *stage = stage_of(sandbox->pool);
    timer_clear(&stage->starts, &played(sandbox)->start);
    STAILQ_INSERT_TAIL(&stage->due, played(sandbox), next_due);
    if (!stage->engine.stopping && is_scored(stage, stage->now))
        stage->score->cost += played(sandbox)->lead_time;
}

static void estimate(struct pool *pool, const struct warmcell_observation *observation)
{
    (void)pool, (void)observation;
}

static void problem(struct pool *pool)
{
    (void)pool;
}

static void answer_what_is_due(struct stage *stage)
{
    for (struct played_sandbox *self = NULL; (self = STAILQ_FIRST(&stage->due));) {
        STAILQ_REMOVE_HEAD(&stage->due, next_due);
        struct claim *claim = self->sandbox.claim;
        if (!claim) {
            engine_gone(&self->sandbox, stage->now);
            free(self);
        } else if (claim->ttl) {
            engine_bound(&self->sandbox, stage->now);
        } else {
            engine_end(claim, OUTCOME_RELEASED, stage->now);
        }
    }
}

static int64_t next_start_done(const struct stage *stage)
{
    const struct timer *first = timers_first(&stage->starts);
    return first ? first->when : NEVER;
}

static void finish_starts(struct stage *stage)
{
    while (next_start_done(stage) <= stage->now) {
        struct played_sandbox *self =
            CONTAINER_OF(timers_first(&stage->starts), struct played_sandbox, start);
        timer_clear(&stage->starts, &self->start);
        engine_ready(&self->sandbox, stage->now);
        answer_what_is_due(stage);
    }
}

static int64_t next_arrival(const struct stage *stage)
{
    const struct times *claims = &stage->scenario->trace->claims;
    return stage->next_claim < claims->count ? claims->items[stage->next_claim] : NEVER;
}

static void submit_claim(struct stage *stage)
{
    const struct times *durations = &stage->scenario->trace->durations;
    int64_t duration = durations->count ? durations->items[stage->next_claim] : NO_DURATION;
    struct played_claim *self = xmalloc(sizeof *self);
    *self = (struct played_claim){
        .claim = {.deadline = NEVER, .ttl = duration == NO_DURATION ? stage->scenario->lease : duration},
        .arrived_at = stage->now,
        .hit = stage->pool.count[SANDBOX_READY] > 0};
    stage->next_claim++;
    engine_claim(&stage->pool, &self->claim, stage->now);
    answer_what_is_due(stage);
    stage->score->most_waiting = MAX(stage->score->most_waiting, stage->pool.waiting);
    if (stage->player->claimed)
        stage->player->claimed(stage->player, stage->next_claim);
}

/* Ends the leases that are over, and calls the estimator if it is time. */
static int tick(struct stage *stage, struct error *err)
{
    engine_tick(&stage->engine, stage->now);
    answer_what_is_due(stage);
    if (!stage->pool.estimate.running)
        return 0;
    struct warmcell_decision decision;
    int status = stage->player->decide(stage->player, &stage->pool.estimate.observation, &decision, err);
    if (status < 0)
        return status;
    engine_decided(&stage->pool, &decision, status ? err->text : NULL, stage->now);
    answer_what_is_due(stage);
    return 0;
}

static void pass_time(struct stage *stage, int64_t until)
{
    const struct pool *pool = &stage->pool;
    stage->score->idle +=
        (__int128)pool->count[SANDBOX_READY] * scenario_scored_time(stage->scenario, stage->now, until);
    for (size_t i = 0; i < ARRAY_SIZE(stage->player->series); i++)
        if (stage->player->series[i])
            series_hold(stage->player->series[i], pool, stage->now, until);
    stage->now = until;
}

static int stock_pool(struct stage *stage, struct error *err)
{
    stage->stocking = true;
    engine_open(&stage->pool, 0);
    finish_starts(stage);
    int status = tick(stage, err);
    finish_starts(stage);
    stage->stocking = false;
    return status;
}

/* At one instant: sandboxes become ready, claims arrive, the estimator decides. */
static int play_claims(struct stage *stage, struct error *err)
{
    while (next_arrival(stage) != NEVER || stage->pool.waiting) {
        int64_t next = MIN(next_arrival(stage), next_start_done(stage));
        next = MIN(next, engine_next_deadline(&stage->engine));
        if (next > 4 * LONGEST_SPAN)
            return error_set(err, ERANGE,
                             "claims would wait for ever, since leases fill the pool's capacity");
        pass_time(stage, next);
        uint64_t discarded = stage->pool.total.discarded;
        for (finish_starts(stage); next_arrival(stage) == next; finish_starts(stage))
            submit_claim(stage);
        if (tick(stage, err) < 0)
            return error_result(err);
        stage->score->discarded += is_scored(stage, next) ? stage->pool.total.discarded - discarded : 0;
    }
    pass_time(stage, NEVER);
    return 0;
}

int play(const struct scenario *scenario, struct player *player, struct score *score, struct error *err)
{
    static const struct engine_actions actions = {.create = create,
                                                  .bind = bind,
                                                  .grant = grant,
                                                  .end = end,
                                                  .destroy = destroy,
                                                  .estimate = estimate,
                                                  .problem = problem};
    struct stage stage = {.scenario = scenario,
                          .player = player,
                          .score = score,
                          .first_stock = chance_for(scenario->seed, FOR_FIRST_STOCK),
                          .later_starts = chance_for(scenario->seed, FOR_STARTS)};
    *score = (struct score){0};
    STAILQ_INIT(&stage.due);
    engine_init(&stage.engine, &actions, scenario->trace->utc_at_zero);
    engine_add_pool(&stage.engine, &stage.pool, scenario->limits);
    int status = stock_pool(&stage, err) < 0 ? error_result(err) : play_claims(&stage, err);

    score->cost += score->idle;
    score->created = stage.pool.total.created;
    score->estimator_errors = stage.pool.total.estimator_errors;
    memcpy(score->last_error, stage.pool.last_error, sizeof score->last_error);
    engine_stop(&stage.engine, stage.engine.now);
    stage.now = stage.engine.now;
    answer_what_is_due(&stage);
    engine_clear(&stage.engine);
    free(stage.starts.heap);
    return status;
}
