#include "sdk/c/keys.h"

#include "lib/base/clock.h"
#include "lib/base/thread.h"

#define NAME "client.warmcell"
#define HEAD_START (40 * MILLISECOND) /* for the claim that took the last key, and its first command */

struct keys {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    struct identity next;
    int64_t due;
    bool was_used;
    bool has_thread;
    bool stopping;
};

struct keys *keys_new(void)
{
    struct keys *keys = xmalloc(sizeof *keys);
    *keys =
        (struct keys){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .due = NEVER};
    return keys;
}

static void *make_ahead(void *argument)
{
    struct keys *keys = argument;
    pthread_mutex_lock(&keys->lock);
    while (!keys->stopping) {
        if (keys->due == NEVER) {
            pthread_cond_wait(&keys->changed, &keys->lock);
        } else if (clock_now() < keys->due) {
            pthread_cond_clockwait(&keys->changed, &keys->lock, CLOCK_MONOTONIC, TIMESPEC(keys->due));
        } else {
            keys->due = NEVER;
            identity_generate(&keys->next, NAME, &(struct error){0}); /* else the claim tries, and says why */
        }
    }
    pthread_mutex_unlock(&keys->lock);
    return NULL;
}

int keys_take(struct keys *keys, struct identity *identity, struct error *err)
{
    pthread_mutex_lock(&keys->lock);
    *identity = keys->next;
    keys->next = (struct identity){0};
    if (keys->was_used && !keys->has_thread)
        keys->has_thread = thread_start(&keys->thread, make_ahead, keys, err) == 0;
    keys->was_used = true;
    keys->due = clock_now() + HEAD_START;
    pthread_cond_signal(&keys->changed);
    pthread_mutex_unlock(&keys->lock);
    return identity->certificate ? 0 : identity_generate(identity, NAME, err);
}

void keys_free(struct keys *keys)
{
    pthread_mutex_lock(&keys->lock);
    keys->stopping = true;
    pthread_cond_signal(&keys->changed);
    pthread_mutex_unlock(&keys->lock);
    if (keys->has_thread)
        pthread_join(keys->thread, NULL);
    identity_clear(&keys->next);
    free(keys);
}
