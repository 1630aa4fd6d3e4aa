#include "programs/guest/shell/plain.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/random.h"
#include "programs/guest/settings.h"
#include "programs/guest/shell/report.h"

enum {
    LONGEST_INLINE = 120 << 10 /* Linux's limit on an argument is 128 KiB */
};

/* The report is the directory if it has changed, the variables, and an empty string. It is written before the
 * script's own trap, which may exit, and again after. A subshell's traps are left alone. */
#define PRELUDE \
    "_wc_start=$PWD _wc_own=; " \
    "_wc_report() ( set +eux; [ \"$PWD\" != \"$_wc_start\" ] || _wc_pwd=; " \
    "{ command printf '%%s\\0' \"${_wc_pwd-$PWD}\"; command -p env -0 && command printf '\\0'; } >|%s; " \
    "exit 0 ); " \
    "_wc_status() { return \"$1\"; }; " \
    "_wc_hook='{ _wc_code=$?; _wc_report; _wc_status $_wc_code && :; } 2>/dev/null; " \
    "case ${_wc_own:+y} in y) eval \"$_wc_own\"; { _wc_report; } 2>/dev/null; esac'; " \
    "_wc_trap() { command trap \"$@\" || return; { " \
    "read -r _wc_pid _wc_name </proc/self/stat; [ \"$_wc_pid\" = $$ ] || return 0; " \
    "[ \"${1-}\" != -- ] || shift; " \
    "for _wc_name; do case $_wc_name in 0 | [Ee][Xx][Ii][Tt]) " \
    "case $1 in -p) ;; - | [0-9] | [0-9][0-9] | [Ee][Xx][Ii][Tt]) _wc_own= ;; *) _wc_own=$1; esac; " \
    "command trap \"$_wc_hook\" EXIT; esac; done; } 2>/dev/null; }; " \
    "trap \"$_wc_hook\" EXIT; [ -z \"${BASH_VERSION-}\" ] || shopt -s expand_aliases; alias trap=_wc_trap; "

/* The dot keeps the script's final newlines. */
#define FROM_DESCRIPTOR_3 \
    "set -- \"$(command -p cat <&3 && echo .)\"; exec 3<&-; [ -n \"$1\" ] || exit 126; eval \"set --; " \
    "${1%.}\""

static void open_report(struct script_run *run)
{
    char name[17];
    random_hex(name, sizeof name - 1);
    run->report_path = xformat("/dev/shm/.warmcell-%s", name);
    run->report_file = open(run->report_path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0660);
    /* Only its group: the kernel may refuse to let one user truncate another's file in a sticky folder,
     * unless that is the folder's owner. */
    if (run->report_file < 0 || fchown(run->report_file, 0, COMMAND_UID) < 0)
        close_at(&run->report_file); /* the script runs all the same, as it may be the one that makes room */
}

int plain_start(struct script_run *run, const struct shell *shell, const char *script,
                struct launch_request request, struct error *err)
{
    bool commits = request.flags & JOB_COMMITS;
    if (commits)
        open_report(run);
    autofree char *prelude =
        commits ? xformat(PRELUDE, run->report_file < 0 ? "/dev/null" : run->report_path) : xstrdup("");

    /* An alias does not reach the line that defines it, unless that goes through eval. */
    const char *trap = commits ? strstr(script, "trap") : NULL;
    bool is_long = strlen(script) > LONGEST_INLINE;
    bool through_eval = trap && !memchr(script, '\n', (size_t)(trap - script));
    autoclose int memory = is_long ? job_memory(script, strlen(script)) : -1;
    if (is_long && memory < 0)
        return error_errno(err, "cannot hold the script in memory");

    const char *name = strrchr(shell->path, '/') + 1;
    autostrv struct strv argv = {0};
    STRV_ADD(&argv, name, "-c", "--");
    strv_addf(&argv, "%s%s", prelude,
              is_long        ? FROM_DESCRIPTOR_3
              : through_eval ? "eval \"set --; $1\""
                             : script);
    if (through_eval && !is_long)
        STRV_ADD(&argv, name, script);
    if (is_long)
        request.descriptors[request.descriptor_count++] = memory;
    request.program = shell->path;
    request.argv = &argv;
    return keepers_dispatch(shell->keepers, &request, err);
}

int plain_read_report(const struct script_run *run, struct strv *report, struct error *err)
{
    size_t size = 0;
    autofree char *strings =
        run->report_file < 0 ? NULL : read_to_end(run->report_file, REPORT_CAPACITY, &size);
    if (strings && !size)
        return 0;
    if (!strings || size < 2 || strings[size - 1] || strings[size - 2])
        return error_set(err, E2BIG,
                         "the shell could not report its environment: it passes Linux's limits of 128 KiB "
                         "for a variable or 2 MB in all, or the disk is full");
    for (const char *text = strings; text < strings + size - 1; text += strlen(text) + 1)
        strv_add(report, text);
    return 0;
}
