#include "programs/guest/boot/privileges.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "programs/guest/settings.h"

int privileges_reduce(struct error *err)
{
    for (unsigned long capability = 0; prctl(PR_CAPBSET_READ, capability, 0, 0, 0) >= 0; capability++)
        if (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return error_errno(err, "cannot drop capability %lu", capability);

    const uint32_t kept =
        CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID) | CAP_TO_MASK(CAP_KILL) | CAP_TO_MASK(CAP_CHOWN);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {{.effective = kept, .permitted = kept}};
    if (setgroups(0, NULL) < 0 || syscall(SYS_capset, &header, sets) < 0)
        return error_errno(err, "cannot reduce the guest's capabilities");

    /* A core dump could go to a handler on the host, with the key in it. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
        return error_errno(err, "cannot protect the guest");
    return 0;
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
