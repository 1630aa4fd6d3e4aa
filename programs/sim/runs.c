/* Keeps the cores busy with runs, watches for estimators that hang, and shows progress. */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "programs/sim/child.h"
#include "programs/sim/run.h"

#define LOOK_EVERY (200 * MILLISECOND)
#define QUIET_START (2 * SECOND)
#define LOG_EVERY (5 * SECOND) /* where stderr is no terminal */

struct worker {
    struct child child;
    struct run *run;
    uint64_t calls;
    int64_t stuck_for;
};

struct progress {
    int64_t began;
    int64_t next;
    bool on_terminal;
    bool drawn;
};

static void show_progress(struct progress *progress, const struct run *runs, size_t count)
{
    int64_t now = clock_now();
    if (now < progress->next)
        return;
    double played = 0;
    double all = 0;
    size_t done = 0;
    for (size_t i = 0; i < count; i++) {
        played += (double)runs[i].result->claims_played;
        all += (double)runs[i].scenario.trace->claims.count;
        done += runs[i].result->finished;
    }
    autofree char *text = xformat("%d%% played, %zu of %zu runs done, after %ds", (int)(100 * played / all),
                                  done, count, (int)((now - progress->began) / SECOND));
    if (progress->on_terminal)
        fprintf(stderr, "\r\033[K%s\r", text);
    else
        log_info("%s", text);
    progress->drawn = progress->on_terminal;
    progress->next = now + (progress->on_terminal ? LOOK_EVERY : LOG_EVERY);
}

static int collect(struct worker *worker, struct error *err)
{
    const struct result *result = worker->run->result;
    autofree char *ending = child_finish(&worker->child);
    if (result->finished && result->failed)
        return error_set(err, result->opened ? EIO : ENOEXEC, "%s", result->err.text);
    if (!result->finished || ending)
        return error_set(err, EIO, "it %s, %s into the trace", ending ? ending : "exited",
                         format_duration(result->time).text);
    return 0;
}

/* `waited` is time that was spent looking on, so a machine that was suspended does not count. */
static int check_pulse(struct worker *worker, int64_t waited, struct error *err)
{
    const struct run *run = worker->run;
    uint64_t calls = run->result->calls;
    worker->stuck_for = calls == worker->calls && calls % 2 ? worker->stuck_for + waited : 0;
    worker->calls = calls;
    if (worker->stuck_for < run->call_timeout)
        return 0;
    return error_set(err, ETIMEDOUT,
                     "it did not answer within %s, %s into the trace; if it is only slow, raise --patience",
                     format_duration(run->call_timeout).text, format_duration(run->result->time).text);
}

/* Returns how many have finished. */
static int watch(struct worker *workers, unsigned jobs, struct error *err)
{
    autofree struct pollfd *polls = xcalloc(jobs, sizeof *polls);
    for (unsigned i = 0; i < jobs; i++)
        polls[i] = (struct pollfd){.fd = workers[i].child.pid ? workers[i].child.fd : -1, .events = POLLIN};
    int finished = poll(polls, jobs, LOOK_EVERY / MILLISECOND);
    for (unsigned i = 0; i < jobs; i++) {
        struct worker *worker = &workers[i];
        if (worker->child.pid && (polls[i].revents ? collect(worker, err)
                                                   : check_pulse(worker, finished ? 0 : LOOK_EVERY, err)) < 0)
            return error_wrap(err, "estimator \"%s\"", worker->run->candidate->label);
    }
    return finished < 0 ? 0 : finished;
}

int runs_play(struct run *runs, size_t count, unsigned jobs, struct error *err)
{
    autofree struct worker *workers = xcalloc(jobs, sizeof *workers);
    struct progress progress = {clock_now(), clock_now() + QUIET_START, isatty(STDERR_FILENO)};
    int status = 0;
    for (size_t started = 0, done = 0; status >= 0 && done < count; done += (size_t)status) {
        for (unsigned i = 0; status >= 0 && i < jobs && started < count; i++)
            if (!workers[i].child.pid) {
                workers[i] = (struct worker){.run = &runs[started++]};
                status = child_start(&workers[i].child, run_play, workers[i].run, err);
            }
        status = status < 0 ? status : watch(workers, jobs, err);
        show_progress(&progress, runs, count);
    }
    for (unsigned i = 0; i < jobs; i++)
        child_kill(&workers[i].child);
    if (progress.drawn)
        fputs("\033[K", stderr);
    return status < 0 ? status : 0;
}
