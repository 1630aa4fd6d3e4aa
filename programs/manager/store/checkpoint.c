#include "programs/manager/store/checkpoint.h"

#include <semaphore.h>
#include <stdatomic.h>

#include "lib/base/thread.h"
#include "programs/manager/store/file.h"

enum {
    LONGEST_LOG = 512 /* pages */
};

struct checkpointer {
    sqlite3 *database;
    pthread_t thread;
    sem_t asked;
    atomic_bool busy;
    atomic_bool stopping;
};

static int committed(void *context, sqlite3 *writer, const char *name, int pages)
{
    (void)writer, (void)name;
    struct checkpointer *self = context;
    if (pages >= LONGEST_LOG && !atomic_exchange(&self->busy, true))
        sem_post(&self->asked);
    return SQLITE_OK;
}

static void *run(void *argument)
{
    struct checkpointer *self = argument;
    while (!atomic_load(&self->stopping)) {
        int pages = 0;
        int moved = -1;
        if (sem_wait(&self->asked) < 0)
            continue;
        /* The first write after it begins the log again, and that waits for the disk too. */
        sqlite3_wal_checkpoint_v2(self->database, NULL, SQLITE_CHECKPOINT_PASSIVE, &pages, &moved);
        if (moved == pages)
            store_file_touch(self->database);
        atomic_store(&self->busy, false);
    }
    return NULL;
}

struct checkpointer *checkpointer_start(sqlite3 *writer, const char *path, struct error *err)
{
    autofree struct checkpointer *self = xcalloc(1, sizeof *self);
    sem_init(&self->asked, 0, 0);
    self->database = store_file_connect(path, err);
    if (!self->database || thread_start(&self->thread, run, self, err) < 0) {
        sqlite3_close(self->database);
        return NULL;
    }
    sqlite3_wal_hook(writer, committed, self);
    return TAKE(self);
}

void checkpointer_stop(struct checkpointer *self)
{
    if (!self)
        return;
    atomic_store(&self->stopping, true);
    sem_post(&self->asked);
    pthread_join(self->thread, NULL);
    sqlite3_close(self->database);
    sem_destroy(&self->asked);
    free(self);
}
