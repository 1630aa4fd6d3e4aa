#include "lib/oci/syscalls.h"

#include <linux/netlink.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>

/* Left out, among others: namespaces, bpf, io_uring, userfaultfd, perf, keyrings, modules and file handles.
 */
static const char allowed[] =
    /* descriptors */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range dup "
    "dup2 dup3 "
    "fcntl ioctl flock pipe pipe2 sendfile splice tee copy_file_range fsync fdatasync sync_file_range "
    "fadvise64 "
    "readahead fallocate ftruncate eventfd eventfd2 memfd_create "
    /* files */
    "open openat openat2 creat truncate stat lstat fstat newfstatat statx statfs fstatfs access faccessat "
    "faccessat2 "
    "getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir mknod mknodat rename renameat renameat2 "
    "link linkat "
    "symlink symlinkat readlink readlinkat unlink unlinkat chmod fchmod fchmodat fchmodat2 chown fchown "
    "lchown "
    "fchownat umask utime utimes utimensat futimesat getxattr lgetxattr fgetxattr setxattr lsetxattr "
    "fsetxattr "
    "listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr sync syncfs inotify_init "
    "inotify_init1 "
    "inotify_add_watch inotify_rm_watch "
    /* waiting */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 "
    "futex "
    "futex_waitv set_robust_list get_robust_list pause nanosleep clock_nanosleep restart_syscall io_setup "
    "io_destroy "
    "io_submit io_cancel io_getevents "
    /* memory */
    "brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 munlock mlockall munlockall "
    "membarrier "
    "pkey_alloc pkey_free pkey_mprotect get_mempolicy "
    /* processes */
    "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp setpgid "
    "getsid "
    "setsid set_tid_address arch_prctl prctl rseq getrlimit setrlimit prlimit64 getrusage times getpriority "
    "setpriority ioprio_get ioprio_set getcpu sched_yield sched_getaffinity sched_setaffinity sched_getparam "
    "sched_setparam sched_getscheduler sched_setscheduler sched_getattr sched_setattr sched_get_priority_min "
    "sched_get_priority_max sched_rr_get_interval pidfd_open ptrace process_vm_readv process_vm_writev "
    "seccomp "
    "landlock_create_ruleset landlock_add_rule landlock_restrict_self "
    /* credentials */
    "getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid setfsuid setgid "
    "setregid "
    "setresgid setfsgid setgroups capget capset "
    /* signals */
    "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending "
    "rt_sigsuspend "
    "rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd signalfd4 "
    /* time and the system */
    "time gettimeofday clock_gettime clock_getres alarm getitimer setitimer timer_create timer_delete "
    "timer_settime "
    "timer_gettime timer_getoverrun timerfd_create timerfd_settime timerfd_gettime uname sysinfo getrandom "
    /* sockets and IPC */
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt sendto "
    "sendmsg sendmmsg "
    "recvfrom recvmsg recvmmsg shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv "
    "msgctl "
    /* for the guest, while it builds the root; they need a capability that no process has afterwards */
    "mount umount2 pivot_root chroot";

void syscalls_allowed(struct strv *names)
{
    autofree char *text = xstrdup(allowed);
    char *rest = NULL;
    for (char *name = strtok_r(text, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
        strv_add(names, name);
}

#define NEW_NAMESPACES \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | \
     CLONE_NEWCGROUP)

/* clone3 keeps its flags where a filter cannot see them. It gets ENOSYS, so libc falls back to clone. */
const struct syscall_rule syscall_rules[] = {
    {"clone", 1, {{0, NEW_NAMESPACES, 0}}},
    {"socketpair", 1, {{0, UINT64_MAX, AF_UNIX}}},
    {"socket", 1, {{0, UINT64_MAX, AF_UNIX}}},
    {"socket", 1, {{0, UINT64_MAX, AF_INET}}},
    {"socket", 1, {{0, UINT64_MAX, AF_INET6}}},
    {"socket", 2, {{0, UINT64_MAX, AF_NETLINK}, {2, UINT64_MAX, NETLINK_ROUTE}}},
    {0},
};
