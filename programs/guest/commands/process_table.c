#include "programs/guest/commands/process_table.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool process_table_next(DIR *proc, pid_t *pid)
{
    for (const struct dirent *entry = NULL; proc && (entry = readdir(proc));)
        if ((*pid = (pid_t)strtol(entry->d_name, NULL, 10)) > 0)
            return true;
    return false;
}

/* The name in the middle of the line is the process's own choice, so the fields count from the last ')'. */
bool process_table_read(DIR *proc, pid_t pid, struct process_entry *entry)
{
    enum { /* as proc(5) numbers them */
        PARENT = 4,
        GROUP = 5,
        SESSION = 6,
        RESIDENT = 24
    };
    char text[1024];
    snprintf(text, sizeof text, "%d/stat", pid);
    autoclose int fd = openat(dirfd(proc), text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    char *name_end = length > 0 ? memrchr(text, ')', (size_t)length) : NULL;
    if (!name_end || name_end + 4 > text + length)
        return false;
    text[length] = '\0';

    uint64_t fields[RESIDENT + 1];
    char *next = name_end + 4;
    for (int i = PARENT; i <= RESIDENT; i++)
        fields[i] = strtoull(next, &next, 10);
    *entry = (struct process_entry){pid, (pid_t)fields[PARENT], (pid_t)fields[GROUP], (pid_t)fields[SESSION],
                                    fields[RESIDENT]};
    *name_end = '\0';
    snprintf(entry->name, sizeof entry->name, "%s", text + strcspn(text, "("));
    return true;
}
