#include "programs/guest/memory.h"

#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#include "programs/guest/commands/process_table.h"
#include "programs/guest/guest.h"

enum {
    LOOK_MS = 2,
    MOST_LOOKS = 500,
};

struct entry {
    struct process_entry process;
    uint64_t command_pages; /* of all below it, when it is a keeper */
    const struct entry *largest;
};

struct table {
    struct entry *entries; /* by pid */
    size_t count;
    pid_t own_session; /* the guest's processes are in it, and no command's is */
};

static int by_pid(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

static void read_table(struct table *table)
{
    autodir DIR *proc = opendir("/proc");
    struct process_entry process;
    for (pid_t pid = 0; process_table_next(proc, &pid);) {
        if (!process_table_read(proc, pid, &process))
            continue;
        table->entries = xrealloc(table->entries, table->count + 1, sizeof *table->entries);
        table->entries[table->count++] = (struct entry){.process = process};
        if (pid == getpid())
            table->own_session = process.session;
    }
    if (table->count)
        qsort(table->entries, table->count, sizeof *table->entries, by_pid);
}

static struct entry *parent_of(const struct table *table, const struct entry *entry)
{
    return bsearch(&entry->process.parent, table->entries, table->count, sizeof *entry, by_pid);
}

/* gVisor does not say which pages are shared. A child with its parent's name is taken for a fork, such as a
 * server's worker, and counts only for what it has beyond its parent. */
static uint64_t own_pages(const struct table *table, const struct entry *entry)
{
    const struct entry *parent = parent_of(table, entry);
    uint64_t pages = entry->process.resident_pages;
    bool is_fork = parent && strcmp(parent->process.name, entry->process.name) == 0;
    return is_fork ? pages - MIN(pages, parent->process.resident_pages) : pages;
}

/* The nearest of the guest's own processes above it, or NULL. Pids that were used again could form a circle.
 */
static struct entry *keeper_of(const struct table *table, struct entry *entry)
{
    for (size_t steps = 0; entry && steps < table->count; steps++) {
        if (entry->process.session == table->own_session)
            return entry;
        entry = parent_of(table, entry);
    }
    return NULL;
}

/* The keeper whose command, with all that it started, uses the most; or NULL. */
static const struct entry *choose(const struct table *table)
{
    const struct entry *chosen = NULL;
    for (struct entry *entry = table->entries; entry < table->entries + table->count; entry++) {
        struct entry *keeper = keeper_of(table, entry);
        if (!keeper || keeper == entry)
            continue;
        keeper->command_pages += own_pages(table, entry);
        if (!keeper->largest || entry->process.resident_pages > keeper->largest->process.resident_pages)
            keeper->largest = entry;
        if (!chosen || keeper->command_pages > chosen->command_pages)
            chosen = keeper;
    }
    return chosen;
}

static void await_victim(uv_timer_t *timer)
{
    struct guest *guest = timer->data;
    struct memory_relief *self = &guest->memory;
    if (self->victim && kill(self->victim, 0) == 0 && self->looks++ < MOST_LOOKS)
        uv_timer_start(timer, await_victim, LOOK_MS, 0);
    else
        channel_tell(&guest->channel, FRAME_MEMORY_FREED, NULL, 0);
}

void memory_relieve(void *context, uint64_t limit)
{
    struct guest *guest = context;
    struct memory_relief *self = &guest->memory;
    struct table table = {0};
    read_table(&table);
    const struct entry *keeper = choose(&table);
    self->limit = limit;
    self->victim = keeper ? keeper->largest->process.pid : 0;
    self->looks = 0;
    if (keeper && keeper->process.pid == getppid()) /* init has it, since its keeper was killed */
        kill(self->victim, SIGKILL);
    else if (keeper)
        kill(keeper->process.pid, KEEPER_OUT_OF_MEMORY);
    free(table.entries);

    if (!self->timer.loop)
        uv_timer_init(&guest->loop, &self->timer);
    self->timer.data = guest;
    await_victim(&self->timer);
}
