/* Makes a user namespace, and becomes runsc in it. lib/runsc/userns.h has the contract. */
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/runsc/surroundings.h"
#include "lib/runsc/userns.h"

/* The settings by which hosts keep user namespaces from ordinary users. */
static const struct {
    const char *path;
    const char *name;
    char forbidding;
    const char *allowing;
} restrictions[] = {
    {"/proc/sys/kernel/unprivileged_userns_clone", "kernel.unprivileged_userns_clone", '0', "1"},
    {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "kernel.apparmor_restrict_unprivileged_userns",
     '1', "0"},
    {"/proc/sys/user/max_user_namespaces", "user.max_user_namespaces", '0', "15000"},
};

static int explain_refusal(struct error *err)
{
    int code = err->code;
    for (size_t i = 0; i < ARRAY_SIZE(restrictions); i++) {
        autofree char *value = read_file(restrictions[i].path, 64, NULL);
        if (value && value[0] == restrictions[i].forbidding)
            return error_set(
                err, code,
                "without root, gVisor needs a user namespace, and %s=%c forbids that on this host; "
                "run as root, claim from a manager that root runs, or allow it with `sysctl -w %s=%s`",
                restrictions[i].name, value[0], restrictions[i].name, restrictions[i].allowing);
    }
    return error_set(err, code,
                     "without root, gVisor needs a user namespace, and making one failed (%s); a container's "
                     "seccomp profile, a security module or user.max_user_namespaces may forbid it",
                     strerror(code));
}

/* AppArmor lets the namespace be made, and refuses the first use of a capability in it. */
static int enter_namespaces(struct error *err)
{
    char byte = 0;
    if (unshare(CLONE_NEWUSER) < 0) {
        error_plain(err, errno);
        return explain_refusal(err);
    }
    if (surroundings_enter_mounts(err) < 0)
        return explain_refusal(err);
    if (write(USERNS_SOCKET, &byte, 1) != 1 || read(USERNS_SOCKET, &byte, 1) != 1)
        return error_set(err, EPIPE, "the manager did not map the ids of the user namespace");
    close(USERNS_SOCKET);
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? error_errno(err, "cannot give up new privileges") : 0;
}

/* Leaves optind at runsc. */
static int parse(int argc, char **argv, struct surroundings *surroundings, struct error *err)
{
    static const struct option options[] = {{"folder", required_argument, NULL, 'f'},
                                            {"read-only", required_argument, NULL, 'r'},
                                            {"hide-core-settings", no_argument, NULL, 'c'},
                                            {"hide-attributes", no_argument, NULL, 'a'},
                                            {0}};
    int option = 0;
    while ((option = getopt_long(argc, argv, "+", options, NULL)) != -1 && option != '?') {
        if (option == 'f')
            surroundings->folder = optarg;
        if (option == 'r')
            strv_add(&surroundings->read_only, optarg);
        surroundings->hides_core_settings |= option == 'c';
        surroundings->hides_attributes |= option == 'a';
    }
    if (option == '?' || !surroundings->folder || optind == argc)
        return error_set(err, EINVAL, "only warmcell's gvisor allocator starts " USERNS_PROGRAM);
    return 0;
}

int main(int argc, char **argv)
{
    struct surroundings surroundings = {0};
    struct error err;
    if (parse(argc, argv, &surroundings, &err) == 0 && enter_namespaces(&err) == 0 &&
        surroundings_arrange(&surroundings, &err) == 0) {
        execv(argv[optind], argv + optind);
        error_fill_errno(&err, "cannot run %s", argv[optind]);
    }
    fprintf(stderr, "%s\n", err.text);
    _exit(EXIT_FAILURE);
}
