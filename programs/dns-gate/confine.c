/* Before it reads a packet, the gate becomes a user who owns nothing, and can no longer open a file, run a
 * program or signal a process. */
#include <grp.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "programs/dns-gate/gate.h"

enum {
    NOBODY = 65534
};

static int filter_calls(scmp_filter_ctx filter)
{
    static const int allowed[] = {SCMP_SYS(accept4),     SCMP_SYS(brk),        SCMP_SYS(clock_gettime),
                                  SCMP_SYS(close),       SCMP_SYS(connect),    SCMP_SYS(epoll_ctl),
                                  SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_wait), SCMP_SYS(exit_group),
                                  SCMP_SYS(futex),       SCMP_SYS(getrandom),  SCMP_SYS(madvise),
                                  SCMP_SYS(mmap),        SCMP_SYS(mremap),     SCMP_SYS(munmap),
                                  SCMP_SYS(recvfrom),    SCMP_SYS(recvmsg),    SCMP_SYS(restart_syscall),
                                  SCMP_SYS(sendmsg),     SCMP_SYS(sendto),     SCMP_SYS(sigaltstack),
                                  SCMP_SYS(write)};
    int status = 0;
    for (size_t i = 0; status == 0 && i < ARRAY_SIZE(allowed); i++)
        if (allowed[i] >= 0) /* else this architecture lacks it */
            status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
    if (status == 0)
        status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_EQ, AF_INET));
    if (status == 0)
        status =
            seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_EQ, AF_INET6));
    return status == 0 ? seccomp_load(filter) : status;
}

int confine(struct error *err)
{
    if (setgroups(0, NULL) < 0 || setresgid(NOBODY, NOBODY, NOBODY) < 0 ||
        setresuid(NOBODY, NOBODY, NOBODY) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_errno(err, "cannot become user %d", NOBODY);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int status = filter ? filter_calls(filter) : -ENOMEM;
    seccomp_release(filter);
    errno = -status;
    return status < 0 ? error_errno(err, "cannot load its seccomp filter") : 0;
}
