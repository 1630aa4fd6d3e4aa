/* A pool's estimator runs on a thread of its own, so that one that is slow or hangs delays no claim. */
#include <semaphore.h>

#include "base/thread.h"
#include "manager/internal.h"

/* The semaphore hands these fields to the thread, and the letter hands them back. */
struct estimator_thread {
    struct managed_pool *pool;
    pthread_t thread;
    sem_t asked;
    struct letter answered;
    const struct warmcell_observation *observation; /* NULL to stop */
    struct warmcell_decision decision;
    struct error failure;
    int status;
};

static void deliver_answer(struct letter *letter)
{
    struct estimator_thread *self = CONTAINER_OF(letter, struct estimator_thread, answered);
    engine_decided(&self->pool->pool, &self->decision, self->status ? self->failure.text : NULL,
                   manager_now(self->pool->manager));
}

static void *run(void *argument)
{
    struct estimator_thread *self = argument;
    const struct instance *instance = self->pool->assembly.estimator;
    for (;;) {
        if (sem_wait(&self->asked) < 0)
            continue;
        if (!self->observation)
            return NULL;
        self->status = instance_decide(instance, self->observation, &self->decision, &self->failure);
        mailbox_post(&self->pool->manager->mailbox, &self->answered);
    }
}

struct estimator_thread *estimator_start(struct managed_pool *pool, struct error *err)
{
    autofree struct estimator_thread *self = xcalloc(1, sizeof *self);
    self->pool = pool;
    self->answered.deliver = deliver_answer;
    sem_init(&self->asked, 0, 0);
    return thread_start(&self->thread, run, self, err) < 0 ? NULL : TAKE(self);
}

void estimator_ask(struct pool *pool, const struct warmcell_observation *observation)
{
    struct estimator_thread *self = managed(pool)->estimator;
    self->observation = observation;
    sem_post(&self->asked);
}

void estimator_stop(struct estimator_thread *estimator)
{
    if (!estimator)
        return;
    estimator->observation = NULL;
    sem_post(&estimator->asked);
    pthread_join(estimator->thread, NULL);
    sem_destroy(&estimator->asked);
    free(estimator);
}
