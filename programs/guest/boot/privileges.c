#include "programs/guest/boot/privileges.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "programs/guest/settings.h"

int privileges_keep_only(uint32_t capabilities, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};
    if (syscall(SYS_capget, &header, sets) < 0)
        return error_errno(err, "cannot read its capabilities");
    uint32_t kept = capabilities & sets[0].permitted;
    if (syscall(SYS_capset, &header,
                (struct __user_cap_data_struct[2]){{.effective = kept, .permitted = kept}}) < 0)
        return error_errno(err, "cannot reduce its capabilities");

    /* A core dump could go to a handler on the host, with the shim's key in it. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
        return error_errno(err, "cannot protect its memory");
    return 0;
}

int privileges_reduce(struct error *err)
{
    for (unsigned long capability = 0; prctl(PR_CAPBSET_READ, capability, 0, 0, 0) >= 0; capability++)
        if (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return error_errno(err, "cannot drop capability %lu", capability);
    if (setgroups(0, NULL) < 0)
        return error_errno(err, "cannot leave its groups");
    return privileges_keep_only(CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID) | CAP_TO_MASK(CAP_KILL) |
                                    CAP_TO_MASK(CAP_CHOWN),
                                err);
}

/* Not libc's functions, which change every thread of the process. */
static int set_ids(long real_and_saved)
{
    if (syscall(SYS_setresgid, real_and_saved, COMMAND_UID, real_and_saved) < 0)
        return -1;
    return (int)syscall(SYS_setresuid, real_and_saved, COMMAND_UID, real_and_saved);
}

int privileges_become_user(void)
{
    return set_ids(COMMAND_UID);
}

int privileges_act_as_user(void)
{
    /* A change of user sets "dumpable" to the system's default again. */
    return set_ids(-1) < 0 ? -1 : prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}
