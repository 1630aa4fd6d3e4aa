#include "programs/plugin-check/decisions.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "programs/sim/play.h"

#define OPENS "open() succeeds"
#define SUCCEEDS "decide() succeeds"
#define SANE "its target is a number from 0 to a million"
#define TIMELY "next_call is a time, and wake_on has known events"
#define NAMED "its numbers are finite and well named"
#define CONTAINED "decide() writes only to the decision"
#define LONGEST_PLAY (2 * SECOND)

enum {

    GUARD = 0xa5
};

struct opened {
    struct instance_world world;
    struct instance *instance;
    struct chance chance;
    int64_t now;
};

struct examiner {
    struct player player;
    struct trial *trial;
    const struct situation *situation;
    struct opened subject, neighbour;
    uint64_t digest;
    unsigned calls, most_calls;
    int64_t began;
    bool breached;
};

void decisions_announce(struct trial *trial)
{
    static const char *const rules[] = {OPENS, SUCCEEDS, SANE, TIMELY, NAMED, CONTAINED};
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        trial_rule(trial, rules[i]);
}

static int64_t virtual_now(struct instance_world *world)
{
    return CONTAINER_OF(world, struct opened, world)->now;
}

static void seeded_random(struct instance_world *world, void *buffer, size_t size)
{
    chance_fill(&CONTAINER_OF(world, struct opened, world)->chance, buffer, size);
}

static bool open_instance(struct trial *trial, struct opened *opened, const char *pool)
{
    struct error err;
    opened->world = (struct instance_world){virtual_now, seeded_random};
    trial_rule(trial, OPENS);
    trial_doing(trial, "in open()");
    opened->instance =
        instance_open(trial->choice, &(struct instance_setup){.pool = pool, .world = &opened->world}, &err);
    return opened->instance || trial_breach(trial, "it failed: %s; --set gives it options", err.text);
}

/* FNV-1a. */
static uint64_t add_bytes(uint64_t digest, const void *bytes, size_t size)
{
    for (size_t i = 0; bytes && i < size; i++)
        digest = (digest ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return digest;
}

static uint64_t digest_of_arrays(const struct warmcell_observation *seen)
{
    uint64_t digest = add_bytes(1, seen->claim_times, seen->claim_count * sizeof(int64_t));
    digest = add_bytes(digest, seen->lead_times, seen->lead_time_count * sizeof(int64_t));
    return add_bytes(digest, seen->start_ages, seen->start_age_count * sizeof(int64_t));
}

PRINTF(3, 4) static void breach(struct examiner *self, const char *rule, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    autofree char *text = xvformat(format, arguments);
    va_end(arguments);
    trial_rule(self->trial, rule);
    trial_judge(self->trial, VERDICT_BREACHED, "%s: %s", self->trial->findings->activity, text);
    self->breached = true;
}

static void judge_numbers(struct examiner *self, const struct warmcell_decision *decision)
{
    if (decision->number_count > WARMCELL_MAX_NUMBERS)
        breach(self, NAMED, "number_count is %u, and the limit is %d", decision->number_count,
               WARMCELL_MAX_NUMBERS);
    for (uint32_t i = 0; i < MIN(decision->number_count, WARMCELL_MAX_NUMBERS); i++) {
        const struct warmcell_number *number = &decision->numbers[i];
        autofree char *name = xstrndup(number->name, sizeof number->name);
        if (!name[0] || name[strspn(name, WARMCELL_NUMBER_NAME_CHARACTERS)] ||
            strlen(name) == sizeof number->name)
            breach(self, NAMED,
                   "\"%s\" is not 1 to 31 lower-case letters, digits and '_', so it would be left out", name);
        else if (!isfinite(number->value))
            breach(self, NAMED, "\"%s\" is %g, so it would be left out", name, number->value);
    }
}

static void judge(struct examiner *self, int64_t now, const struct warmcell_decision *decision)
{
    if (isnan(decision->target) || isnan(decision->discard_above))
        breach(self, SANE,
               "%s is NaN, not a number, so the last target would stay; look for a division of 0 by 0",
               isnan(decision->target) ? "target" : "discard_above");
    else if (decision->target < 0 || decision->target > 1e6)
        breach(self, SANE,
               "target is %g, which is %s; it would be held to the pool's bounds, and counted as an error",
               decision->target, decision->target < 0 ? "negative" : "absurdly large");
    if (decision->next_call < now - SECOND)
        breach(self, TIMELY,
               "next_call is %s in the past, so it would be called every millisecond; write "
               "observation->now + delay, in microseconds",
               format_duration(now - MAX(decision->next_call, -LONGEST_SPAN)).text);
    if (decision->wake_on & ~(uint32_t)(WARMCELL_WAKE_ON_CLAIM | WARMCELL_WAKE_ON_READY))
        breach(self, TIMELY, "wake_on is %#x, which has bits that mean nothing", decision->wake_on);
    judge_numbers(self, decision);
}

/* A pool with three times the claims, so that state which the instances share shows. */
static void disturb(struct examiner *self, struct warmcell_observation seen)
{
    autotimes struct times claims = {0};
    for (uint32_t i = 0; seen.claim_times && i < 3 * seen.claim_count; i++)
        times_add(&claims, seen.claim_times[i / 3]);
    seen.claim_times = claims.items;
    seen.claim_count *= 3;
    seen.total_claims *= 3;
    seen.total_hits *= 2;
    seen.ready += 5;
    struct warmcell_decision decision;
    struct error ignored;
    instance_decide(self->neighbour.instance, &seen, &decision, &ignored);
}

static void ask(struct examiner *self, const struct warmcell_observation *seen,
                struct warmcell_decision *decision)
{
    struct {
        struct warmcell_decision decision;
        unsigned char guard[4096];
    } room;
    struct error err;
    memset(room.guard, GUARD, sizeof room.guard);
    struct warmcell_observation shown = *seen;
    uint64_t before = digest_of_arrays(seen);
    if (instance_decide(self->subject.instance, &shown, &room.decision, &err) < 0)
        breach(self, SUCCEEDS, "it failed: %s", err.text);
    else
        judge(self, seen->now, &room.decision);

    if (add_bytes(1, &shown, sizeof shown) != add_bytes(1, seen, sizeof *seen) ||
        digest_of_arrays(seen) != before)
        breach(self, CONTAINED, "it changed the observation or its arrays, which are the core's");
    for (size_t i = 0; i < sizeof room.guard; i++)
        if (room.guard[i] != GUARD)
            breach(self, CONTAINED, "it wrote past the end of the decision");
    *decision = room.decision;
}

static int decide(struct player *player, const struct warmcell_observation *observation,
                  struct warmcell_decision *decision, struct error *err)
{
    struct examiner *self = CONTAINER_OF(player, struct examiner, player);
    int64_t zero = self->situation->time_zero;
    autotimes struct times claims = {0};
    for (uint32_t i = 0; i < observation->claim_count; i++)
        times_add(&claims, observation->claim_times[i] + zero);
    struct warmcell_observation seen = *observation;
    seen.claim_times = claims.items;
    self->subject.now = self->neighbour.now = seen.now += zero;

    trial_doing(self->trial, "in decide(), call %u, with %s, %u new claims and %u ready", ++self->calls,
                self->situation->description, seen.claim_count, seen.ready);
    if (self->neighbour.instance)
        disturb(self, seen);
    ask(self, &seen, decision);

    /* Not the numbers, which may tell of the plugin's own speed. */
    self->digest = add_bytes(self->digest, decision, offsetof(struct warmcell_decision, number_count));
    decision->next_call -= decision->next_call > LONGEST_SPAN ? 0 : zero;
    bool enough =
        self->most_calls ? self->calls == self->most_calls : clock_now() - self->began > LONGEST_PLAY;
    return self->breached || enough ? error_set(err, ECANCELED, "enough was seen") : 0;
}

bool decisions_play(struct trial *trial, const struct situation *situation, bool neighbour,
                    struct playback *playback)
{
    struct examiner self = {.player.decide = decide,
                            .trial = trial,
                            .situation = situation,
                            .most_calls = playback->calls,
                            .began = clock_now()};
    struct trace trace;
    struct scenario scenario = {.trace = &trace,
                                .lease = SECOND,
                                .limits = {situation->min, situation->max, WARMCELL_NO_LIMIT,
                                           situation->max_starting, .hit_goal = 0.99, .start_timeout = NEVER,
                                           .endless_queue = true}};
    struct score score;
    struct error err;
    if (trace_draw(&trace, situation->trace, 1, &err) < 0 ||
        lead_time_parse(situation->lead_time, &scenario.lead_time, &err) < 0)
        abort(); /* the situations are ours */
    bool opened = open_instance(trial, &self.subject, "default") &&
                  (!neighbour || open_instance(trial, &self.neighbour, "neighbour"));
    if (opened)
        play(&scenario, &self.player, &score, &err);
    trial_doing(trial, "in close()");
    instance_close(self.subject.instance);
    instance_close(self.neighbour.instance);
    trace_clear(&trace);
    *playback = (struct playback){self.calls, self.digest};
    return opened && !self.breached;
}
