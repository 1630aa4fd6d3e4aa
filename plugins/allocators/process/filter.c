#include "plugins/allocators/process/filter.h"

#include <seccomp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/oci/syscalls.h"

static int allow_listed(scmp_filter_ctx filter)
{
    autostrv struct strv names = {0};
    syscalls_allowed(&names);
    int status = 0;
    for (size_t i = 0; i < names.count && status == 0; i++) {
        int number = seccomp_syscall_resolve_name(names.items[i]);
        if (number >= 0) /* else this architecture, or this libseccomp, lacks it */
            status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
    }
    return status;
}

static int allow_some_arguments(scmp_filter_ctx filter)
{
    int status = 0;
    for (const struct syscall_rule *rule = syscall_rules; rule->name && status == 0; rule++) {
        struct scmp_arg_cmp tests[ARRAY_SIZE(rule->tests)];
        for (unsigned i = 0; i < rule->count; i++)
            tests[i] = SCMP_CMP(rule->tests[i].argument, SCMP_CMP_MASKED_EQ, rule->tests[i].mask,
                                rule->tests[i].value);
        status = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(rule->name),
                                        rule->count, tests);
    }
    return status;
}

static int build(scmp_filter_ctx filter, int output)
{
    enum {
        BINARY_TREE = 2
    };
    int status = seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE);
    if (status == 0)
        status = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    if (status == 0)
        status = allow_listed(filter);
    if (status == 0)
        status = allow_some_arguments(filter);
    return status == 0 ? seccomp_export_bpf(filter, output) : status;
}

char *filter_compile(size_t *size, struct error *err)
{
    autoclose int output = memfd_create("seccomp", MFD_CLOEXEC);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int status = filter && output >= 0 ? build(filter, output) : -ENOMEM;
    seccomp_release(filter);

    errno = -status;
    char *program =
        status == 0 && lseek(output, 0, SEEK_SET) == 0 ? read_to_end(output, 1 << 20, size) : NULL;
    if (!program)
        error_fill_errno(err, "cannot compile the seccomp filter");
    return program;
}
