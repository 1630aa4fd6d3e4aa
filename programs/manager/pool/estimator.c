/* A pool's estimator runs on a thread of its own, so that one that is slow or hangs delays no claim, and can
 * be replaced. */
#include <semaphore.h>

#include "lib/base/thread.h"
#include "programs/manager/internal.h"
#include "programs/manager/lease/history.h"

struct estimator_thread {
    struct manager *manager;
    struct managed_pool *pool; /* NULL until it is opened for a pool, and once it is closed */
    struct config *config;     /* a share */
    const struct pool_config *settings;
    struct instance *instance;
    pthread_t thread;
    sem_t asked;
    bool busy;

    /* The semaphore hands these to the thread, and the letter hands them back. */
    struct letter answered;
    bool stop;
    struct history history; /* for the first observation */
    struct warmcell_observation observation;
    int64_t *samples; /* that it points to */
    struct warmcell_decision decision;
    struct error failure;
    int status;
};

static void estimator_free(struct estimator_thread *self)
{
    instance_close(self->instance);
    config_free(self->config);
    history_clear(&self->history);
    sem_destroy(&self->asked);
    free(self);
}

void estimator_close(struct estimator_thread *self)
{
    if (!self)
        return;
    self->pool = NULL;
    if (self->busy)
        return;
    self->stop = true;
    sem_post(&self->asked);
    pthread_join(self->thread, NULL);
    estimator_free(self);
}

static void deliver_answer(struct letter *letter)
{
    struct estimator_thread *self = CONTAINER_OF(letter, struct estimator_thread, answered);
    self->busy = false;
    self->manager->deciding--;
    free(TAKE(self->samples));
    if (self->pool)
        engine_decided(&self->pool->pool, &self->decision, self->status ? self->failure.text : NULL,
                       manager_now(self->manager));
    else
        estimator_close(self);
}

static void *run(void *argument)
{
    struct estimator_thread *self = argument;
    for (;;) {
        if (sem_wait(&self->asked) < 0)
            continue;
        if (self->stop)
            return NULL;
        history_tell(&self->history, &self->observation);
        self->status = instance_decide(self->instance, &self->observation, &self->decision, &self->failure);
        history_clear(&self->history);
        mailbox_post(&self->manager->mailbox, &self->answered);
    }
}

struct estimator_thread *estimator_new(struct manager *manager, struct config *config,
                                       const struct pool_config *pool, struct error *err)
{
    struct estimator_thread *self = xmalloc(sizeof *self);
    *self = (struct estimator_thread){.manager = manager,
                                      .config = config_share(config),
                                      .settings = pool,
                                      .answered.deliver = deliver_answer};
    sem_init(&self->asked, 0, 0);
    self->instance = assembly_open_estimator(config, pool, err);
    if (!self->instance)
        err->code = ENOEXEC;
    if (!self->instance || thread_start(&self->thread, run, self, err) < 0)
        estimator_free(TAKE(self));
    return self;
}

bool estimator_fits(const struct estimator_thread *self, const struct pool_config *pool)
{
    return self->settings->estimator_digest == pool->estimator_digest &&
           self->settings->estimator.plugin->library.digest == pool->estimator.plugin->library.digest;
}

void estimator_open(struct estimator_thread *self, struct managed_pool *pool)
{
    estimator_close(pool->estimator);
    pool->estimator = self;
    self->pool = pool;
    engine_new_estimator(&pool->pool, manager_now(self->manager));
    if (!self->config->record)
        return;
    history_begin(&self->history, self->config->record, self->settings->name);
    const struct lease *lease = NULL; /* the recording does not have these yet */
    TAILQ_FOREACH (lease, &self->manager->in_force, link)
        if (lease->claim.pool == &pool->pool)
            history_add(&self->history, lease->record.arrived_at, lease->record.lead_time);
}

static const int64_t *copy_samples(int64_t **room, const int64_t *samples, uint32_t count)
{
    int64_t *copy = *room;
    for (uint32_t i = 0; i < count; i++)
        *(*room)++ = samples[i];
    return copy;
}

/* A copy, since the engine goes on without one that is closed while it decides. */
void estimator_ask(struct pool *pool, const struct warmcell_observation *observation)
{
    struct estimator_thread *self = managed(pool)->estimator;
    struct warmcell_observation *ours = &self->observation;
    *ours = *observation;
    int64_t *room = self->samples =
        xcalloc((size_t)ours->claim_count + ours->lead_time_count + ours->start_age_count, sizeof *room);
    ours->claim_times = copy_samples(&room, ours->claim_times, ours->claim_count);
    ours->lead_times = copy_samples(&room, ours->lead_times, ours->lead_time_count);
    ours->start_ages = copy_samples(&room, ours->start_ages, ours->start_age_count);
    self->busy = true;
    self->manager->deciding++;
    sem_post(&self->asked);
}
