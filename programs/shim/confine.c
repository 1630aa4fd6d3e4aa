#include "programs/shim/confine.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/system_call.h"
#include "lib/base/units.h"
#include "programs/guest/boot/privileges.h"

#define MOST_MEMORY (512 * MIB)
#define LONGEST_LOG (64 * KIB)

enum {
    /* Plus its pid, which is below 2^22. systemd leaves this range unused, and so does the default
     * `first_id`. */
    FIRST_SHIM_ID = 2100000000,
    NOBODY = 65534,
};

/* The call is allowed when each argument that has a mask equals its value. */
struct allowed {
    int call;
    struct {
        unsigned argument;
        uint64_t mask;
        uint64_t value;
    } tests[2];
};

#define IS(argument, value) \
    { \
        argument, UINT32_MAX, value \
    }

static const struct allowed shim_calls[] = {
    {SCMP_SYS(read)},
    {SCMP_SYS(write)},
    {SCMP_SYS(pread64)},
    {SCMP_SYS(close)},
    {SCMP_SYS(accept4)},
    {SCMP_SYS(ioctl), {IS(1, FIONBIO)}},
    {SCMP_SYS(setsockopt), {IS(1, IPPROTO_TCP), IS(2, TCP_NODELAY)}},
    {SCMP_SYS(setsockopt), {IS(1, SOL_SOCKET), IS(2, SO_KEEPALIVE)}},
    {SCMP_SYS(epoll_ctl)},
    {SCMP_SYS(epoll_wait)},
    {SCMP_SYS(epoll_pwait)},
    {SCMP_SYS(brk)},
    {SCMP_SYS(mmap), {{2, PROT_EXEC, 0}, {3, MAP_SHARED | MAP_ANONYMOUS, MAP_ANONYMOUS}}},
    {SCMP_SYS(mremap)},
    {SCMP_SYS(munmap)},
    {SCMP_SYS(madvise), {IS(2, MADV_DONTNEED)}},
    {SCMP_SYS(futex)},
    {SCMP_SYS(getrandom)},
    {SCMP_SYS(getpid)},
    {SCMP_SYS(clock_gettime)},
    {SCMP_SYS(clock_getres)},
    {SCMP_SYS(gettimeofday)},
    {SCMP_SYS(time)},
    {SCMP_SYS(rt_sigreturn)},
    {SCMP_SYS(restart_syscall)},
    {SCMP_SYS(exit_group)},
};

static const struct allowed signaller_calls[] = {
    {SCMP_SYS(read)},
    {SCMP_SYS(poll)},
    {SCMP_SYS(ppoll)},
    {SCMP_SYS(pidfd_send_signal)},
    {SCMP_SYS(wait4)},
    {SCMP_SYS(restart_syscall)},
    {SCMP_SYS(brk)},
    {SCMP_SYS(exit_group)},
    /* To read /proc; see stillness.h. */
    {SCMP_SYS(openat), {{2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY}}},
    {SCMP_SYS(getdents64)},
    {SCMP_SYS(fstat)},
    {SCMP_SYS(newfstatat)},
    {SCMP_SYS(fcntl), {IS(1, F_GETFL)}},
    {SCMP_SYS(fcntl), {IS(1, F_SETFD)}},
    {SCMP_SYS(close)},
};

static int allow(scmp_filter_ctx filter, const struct allowed *rule)
{
    struct scmp_arg_cmp tests[ARRAY_SIZE(rule->tests)];
    unsigned count = 0;
    for (; count < ARRAY_SIZE(tests) && rule->tests[count].mask; count++)
        tests[count] = SCMP_CMP(rule->tests[count].argument, SCMP_CMP_MASKED_EQ, rule->tests[count].mask,
                                rule->tests[count].value);
    /* A negative number is a call that this architecture lacks. */
    return rule->call < 0 ? 0 : seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, rule->call, count, tests);
}

static int allow_only(const struct allowed *rules, size_t count, struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int status = filter ? 0 : -ENOMEM;
    for (size_t i = 0; i < count && status == 0; i++)
        status = allow(filter, &rules[i]);
    if (status == 0)
        status = seccomp_load(filter);
    seccomp_release(filter);
    errno = -status;
    return status < 0 ? error_errno(err, "cannot load its seccomp filter") : 0;
}

/* In a user namespace, such as a container's, root may have no id that high, or no other id at all. */
static int leave_root(struct error *err)
{
    const uid_t ids[] = {FIRST_SHIM_ID + (uid_t)getpid(), NOBODY};
    for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
        if (setresgid(ids[i], ids[i], ids[i]) == 0 && setgroups(0, NULL) == 0 &&
            setresuid(ids[i], ids[i], ids[i]) == 0)
            return 0;
        if (errno != EINVAL)
            return error_errno(err, "cannot become user %u", ids[i]);
    }
    return 0;
}

int confine_early(struct error *err)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "cannot give up new privileges");
    return system_call_disable(SYS_io_uring_setup, err);
}

int confine_shim(enum shim_place place, struct error *err)
{
    pid_t parent = getppid();
    if (setrlimit(RLIMIT_DATA, &(struct rlimit){MOST_MEMORY, MOST_MEMORY}) < 0 ||
        (place == SHIM_BESIDE && setrlimit(RLIMIT_FSIZE, &(struct rlimit){LONGEST_LOG, LONGEST_LOG}) < 0))
        return error_errno(err, "cannot limit itself");
    if ((place == SHIM_BESIDE && geteuid() == 0 && leave_root(err) < 0) || privileges_keep_only(0, err) < 0)
        return error_result(err);
    /* After the change of user, which would undo it. */
    if (place == SHIM_BESIDE && (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != parent))
        return error_set(err, ESRCH, "its signaller has ended");
    return allow_only(shim_calls, ARRAY_SIZE(shim_calls), err);
}

int confine_signaller(struct error *err)
{
    if (privileges_keep_only(CAP_TO_MASK(CAP_KILL), err) < 0)
        return error_result(err);
    return allow_only(signaller_calls, ARRAY_SIZE(signaller_calls), err);
}
