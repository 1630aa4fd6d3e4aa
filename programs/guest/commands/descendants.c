#include "programs/guest/commands/descendants.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"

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

/* The name in the middle of the line is the process's own choice, so the fields count from the last ')'. */
static bool read_parent_and_group(int proc, pid_t pid, pid_t *parent, pid_t *group)
{
    char text[256];
    snprintf(text, sizeof text, "%d/stat", pid);
    autoclose int fd = openat(proc, text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    char *field = length > 0 ? memrchr(text, ')', (size_t)length) : NULL;
    if (!field || field + 4 > text + length)
        return false;
    text[length] = '\0';
    *parent = (pid_t)strtol(field + 4, &field, 10);
    *group = (pid_t)strtol(field, NULL, 10);
    return true;
}

/* Returns whether it found any that was not yet a member. */
static bool signal_new_members(struct family *family, int number)
{
    size_t before = family->count;
    autodir DIR *proc = opendir("/proc");
    for (const struct dirent *entry = NULL; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        pid_t parent = 0;
        pid_t group = 0;
        if (pid <= 0 || is_member(family, pid) || !read_parent_and_group(dirfd(proc), pid, &parent, &group) ||
            !is_member(family, parent))
            continue;
        /* A command has a session of its own, so its groups hold nobody else. */
        if (number == SIGSTOP && group > 1 && group != getpgrp())
            kill(-group, SIGSTOP);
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
