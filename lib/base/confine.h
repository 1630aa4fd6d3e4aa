/* Keeps a process from changing the host's files by mistake. It is no sandbox: root could undo it. */
#pragma once

/* Moves this process, which has one thread, to a mount namespace in which only the folder `writable` is not
 * read-only. Without CAP_SYS_ADMIN it enters a user namespace too. Returns -1 with errno. */
int confine_writes(const char *writable);
/* After that: leaves only `self` in /proc, since the links of other processes lead to the host's own mounts.
 * So do the descriptors that were opened before, which are the caller's to close. */
int confine_proc(void);
