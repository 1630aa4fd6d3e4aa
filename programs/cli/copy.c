#include "programs/cli/copy.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/thread.h"
#include "programs/cli/listing.h"

#define QUIET_AT_FIRST (300 * MILLISECOND)
#define REDRAW_PERIOD (100 * MILLISECOND)

struct bar {
    int64_t started;
    int64_t drawn; /* 0 until then */
};

static void draw(void *context, uint64_t done, uint64_t total)
{
    static const char full[] = "##############################";
    const int width = sizeof full - 1;
    struct bar *bar = context;
    int64_t now = clock_now();
    if (now < bar->started + QUIET_AT_FIRST || now < bar->drawn + REDRAW_PERIOD || !total)
        return;
    bar->drawn = now;
    double share = (double)done / (double)total;
    fprintf(stderr, "\r[%-*.*s] %3.0f%%  %.0f of %.0f MB  %.0f MB/s\033[K", width, (int)(share * width), full,
            100 * share, (double)done / 1e6, (double)total / 1e6,
            (double)done / (double)(now - bar->started));
}

static struct warmcell_copy_options begin(struct bar *bar)
{
    *bar = (struct bar){.started = clock_now()};
    return (struct warmcell_copy_options){.size = sizeof(struct warmcell_copy_options),
                                          .progress = isatty(STDERR_FILENO) ? draw : NULL,
                                          .context = bar};
}

static int end(const struct bar *bar, int code, warmcell_list *failures, struct warmcell_error *error)
{
    if (bar->drawn)
        fputs("\r\033[K", stderr);
    if (code == WARMCELL_ERROR_FILE && warmcell_list_entry(failures, 1))
        snprintf(error->message, sizeof error->message, "%zu paths were not copied",
                 listing_log_failures(failures));
    warmcell_list_free(failures);
    return code;
}

/* NULL when the source has no name of its own, as "." has not. */
static char *inside(const char *folder, const char *source)
{
    autofree char *name = path_last_name(source);
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, "/") == 0
               ? NULL
               : path_join(folder, name);
}

static bool ends_with_slash(const char *path)
{
    return path[0] && path[strlen(path) - 1] == '/';
}

/* 0 for a path that is missing, or -1 with an error. */
static int remote_type(warmcell_sandbox *sandbox, const char *path, struct warmcell_error *error)
{
    autolist warmcell_list *found = NULL;
    if (warmcell_stat(sandbox, path, WARMCELL_FOLLOW, &found, error) == 0)
        return (int)warmcell_list_entry(found, 0)->type;
    return error->os_error == ENOENT ? 0 : -1;
}

int copy_in(warmcell_sandbox *sandbox, const char *local, const char *remote, const char *const *exclude,
            struct warmcell_error *error)
{
    remote = remote[0] ? remote : ".";
    int there = remote_type(sandbox, remote, error);
    if (there < 0)
        return error->code;
    struct stat here;
    bool names_a_new_folder =
        !there && ends_with_slash(remote) && stat(local, &here) == 0 && !S_ISDIR(here.st_mode);
    autofree char *target = there == WARMCELL_DIRECTORY || names_a_new_folder ? inside(remote, local) : NULL;

    struct bar bar;
    struct warmcell_copy_options options = begin(&bar);
    options.exclude = exclude;
    warmcell_list *failures = NULL;
    int code = warmcell_upload(sandbox, local, target ? target : remote, &options, &failures, error);
    return end(&bar, code, failures, error);
}

int copy_out(warmcell_sandbox *sandbox, const char *remote, const char *local, uint64_t max_bytes,
             struct warmcell_error *error)
{
    remote = remote[0] ? remote : ".";
    struct stat here;
    bool exists = stat(local, &here) == 0;
    bool into = exists ? S_ISDIR(here.st_mode)
                       : ends_with_slash(local) && remote_type(sandbox, remote, error) == WARMCELL_FILE;
    bool is_home = remote[0] == '~' && !remote[1 + strspn(remote + 1, "/")]; /* "~" is not its name */
    autofree char *target = into && !is_home ? inside(local, remote) : NULL;

    struct bar bar;
    struct warmcell_copy_options options = begin(&bar);
    options.max_bytes = max_bytes;
    warmcell_list *failures = NULL;
    int code = warmcell_download(sandbox, remote, target ? target : local, &options, &failures, error);
    return end(&bar, code, failures, error);
}

static void *undo_and_end(void *signals)
{
    int number = 0;
    sigwait(signals, &number);
    pthread_sigmask(SIG_UNBLOCK, signals, NULL); /* a second one ends us at once */
    warmcell_abandon_downloads();
    raise(number);
    return NULL;
}

int copy_undo_on_signals(struct error *err)
{
    static sigset_t signals;
    sigemptyset(&signals);
    for (const int *number = (const int[]){SIGINT, SIGTERM, SIGHUP, 0}; *number; number++) {
        struct sigaction inherited;
        if (sigaction(*number, NULL, &inherited) == 0 && inherited.sa_handler == SIG_DFL)
            sigaddset(&signals, *number);
    }
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return thread_start(NULL, undo_and_end, &signals, err);
}
