#include "programs/guest/commands/descendants.h"

#include <signal.h>
#include <unistd.h>

#include "programs/guest/commands/process_table.h"

struct family {
    pid_t *members; /* the first is the caller */
    size_t count;
};

static bool is_member(const struct family *family, pid_t pid)
{
    for (size_t i = 0; i < family->count; i++)
        if (family->members[i] == pid)
            return true;
    return false;
}

/* Returns whether it found any that was not yet a member. */
static bool signal_new_members(struct family *family, int number)
{
    size_t before = family->count;
    autodir DIR *proc = opendir("/proc");
    for (pid_t pid = 0; process_table_next(proc, &pid);) {
        struct process_entry process;
        if (is_member(family, pid) || !process_table_read(proc, pid, &process) ||
            !is_member(family, process.parent))
            continue;
        /* A command has a session of its own, so its groups hold nobody else. */
        if (number == SIGSTOP && process.group > 1 && process.group != getpgrp())
            kill(-process.group, SIGSTOP);
        kill(pid, number);
        family->members = xrealloc(family->members, family->count + 1, sizeof *family->members);
        family->members[family->count++] = pid;
    }
    return family->count > before;
}

/* All are stopped before any is killed. A fork bomb would otherwise fill each slot as it came free. */
void descendants_kill(pid_t group)
{
    struct family family = {.members = xmalloc(sizeof *family.members), .count = 1};
    family.members[0] = getpid();
    if (group > 1)
        kill(-group, SIGSTOP);
    while (signal_new_members(&family, SIGSTOP))
        continue;
    for (size_t i = 1; i < family.count; i++)
        kill(family.members[i], SIGKILL);
    free(family.members);
}

void descendants_signal(int number)
{
    struct family family = {.members = xmalloc(sizeof *family.members), .count = 1};
    family.members[0] = getpid();
    signal_new_members(&family, number);
    free(family.members);
}
