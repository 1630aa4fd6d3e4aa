#include "programs/manager/outputs/record.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/thread.h"
#include "programs/manager/internal.h"

#define FORMAT RECORD_FORMAT
static const char header[] = "time,pool,wait,duration,lead_time,outcome,warmcell_format\n";

enum {
    COLUMNS = 7,
    LONGEST_ROW = 256,
    LONGEST_BACKLOG = 16 << 20
};

/* The loop adds rows, and a thread writes them. */
struct recorder {
    char *path;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    char *rows;
    size_t size;
    uint64_t overflowed; /* rows for which the backlog had no room */
    bool closing;
};

/* Where the last line feed ends, or -1. */
static off_t end_of_last_line(int fd, off_t size)
{
    char block[4096];
    while (size > 0) {
        size_t length = (size_t)MIN(size, (off_t)sizeof block);
        size -= (off_t)length;
        if (pread(fd, block, length, size) != (ssize_t)length)
            return -1;
        const char *line_feed = memrchr(block, '\n', length);
        if (line_feed)
            return size + (line_feed + 1 - block);
    }
    return -1;
}

static bool is_whole_row(int fd, off_t from, off_t to)
{
    char row[LONGEST_ROW] = "";
    if (to - from >= LONGEST_ROW || pread(fd, row, (size_t)(to - from), from) != to - from)
        return false;
    size_t commas = 0;
    for (const char *at = row; *at; at++)
        commas += *at == ',';
    return commas == COLUMNS - 1 && strcmp(row + (to - from) - strlen("," FORMAT), "," FORMAT) == 0;
}

/* A crash or a full disk can leave half a row at the end, or a run of zeros. An editor can leave a whole row
 * with no line feed. */
static int mend_end(int fd, off_t size, const char *path)
{
    off_t end = end_of_last_line(fd, size);
    if (end < 0 || end == size)
        return end < 0 ? -1 : 0;
    if (is_whole_row(fd, end, size))
        return write_all(fd, "\n", 1);
    log_warning("record: removing half a row from the end of %s", path);
    return ftruncate(fd, end);
}

/* It is opened for each batch of rows, so a file that is rotated away is followed by a new one. */
static int open_recording(const char *path, struct error *err)
{
    autoclose int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, "cannot open %s", path);
    if (!S_ISREG(info.st_mode))
        return error_set(err, EINVAL, "%s is not a regular file", path);

    char start[sizeof header] = "";
    ssize_t length = pread(fd, start, sizeof header - 1, 0);
    if (length < 0 || memcmp(start, header, (size_t)length) != 0)
        return error_set(err, EINVAL,
                         "%s is not a recording of format " FORMAT "; move it, or name another file", path);
    int status = header[length] ? write_all(fd, header + length, strlen(header + length))
                                : mend_end(fd, info.st_size, path);
    return status < 0 ? error_errno(err, "cannot write %s", path) : take_fd(&fd);
}

static int append(const char *path, const char *rows, size_t size, struct error *err)
{
    autoclose int fd = open_recording(path, err);
    if (fd < 0)
        return fd;
    off_t before = lseek(fd, 0, SEEK_END);
    if (write_all(fd, rows, size) == 0)
        return 0;
    error_fill_errno(err, "cannot write %s", path);
    if (ftruncate(fd, before) < 0)
        log_warning("record: %s may end in half a row: %m", path);
    return error_result(err);
}

static uint64_t count_rows(const char *rows, size_t size)
{
    uint64_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += rows[i] == '\n';
    return count;
}

static void *write_rows(void *argument)
{
    struct recorder *self = argument;
    uint64_t lost = 0;
    for (bool closing = false; !closing;) {
        pthread_mutex_lock(&self->lock);
        while (!self->size && !self->closing)
            pthread_cond_wait(&self->changed, &self->lock);
        autofree char *rows = TAKE(self->rows);
        size_t size = self->size;
        lost += self->overflowed;
        self->size = self->overflowed = 0;
        closing = self->closing;
        pthread_mutex_unlock(&self->lock);

        struct error err;
        bool failed = size && append(self->path, rows, size, &err) < 0;
        if (failed && !lost)
            log_error("record: %s; claims are not recorded until that is put right", err.text);
        lost += failed ? count_rows(rows, size) : 0;
        if (lost && (!failed || closing)) {
            log_warning("record: %s lacks %" PRIu64 " claims that could not be written", self->path, lost);
            lost = 0;
        }
    }
    return NULL;
}

/* Exact, and empty for a negative time. */
static struct unit_text seconds_text(int64_t time)
{
    struct unit_text result = {""};
    if (time >= 0)
        snprintf(result.text, sizeof result.text, "%" PRId64 ".%06" PRId64, time / SECOND, time % SECOND);
    return result;
}

static void add_row(const struct lease *lease, int64_t duration, const char *outcome)
{
    struct recorder *self = lease->manager->outputs.recorder;
    const struct claim_record *record = &lease->record;
    int64_t utc = manager_utc(lease->manager, record->arrived_at);
    char row[LONGEST_ROW];
    /* A pool's name needs no quotes. The time is the usual text, with three more digits. */
    size_t length = (size_t)snprintf(row, sizeof row, "%.23s%03dZ,%s,%s,%s,%s,%s," FORMAT "\n",
                                     clock_format_utc(utc).text, (int)(utc % MILLISECOND), lease->pool_name,
                                     seconds_text(record->wait).text, seconds_text(duration).text,
                                     seconds_text(record->granted ? record->lead_time : -1).text, outcome);

    pthread_mutex_lock(&self->lock);
    if (self->size + length > LONGEST_BACKLOG) {
        self->overflowed++;
    } else {
        self->rows = xrealloc(self->rows, self->size + length, 1);
        memcpy(self->rows + self->size, row, length);
        self->size += length;
    }
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

struct recorder *recorder_open(const char *path, struct error *err)
{
    autofree char *folder = path_parent(path);
    autoclose int fd = make_folders(folder, 0755, err) < 0 ? -1 : open_recording(path, err);
    if (fd < 0)
        return NULL;

    autofree struct recorder *self = xmalloc(sizeof *self);
    *self = (struct recorder){
        .path = xstrdup(path), .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (thread_start(&self->thread, write_rows, self, err) == 0)
        return TAKE(self);
    free(self->path);
    return NULL;
}

void recorder_close(struct recorder *self)
{
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    free(self->path);
    free(self);
}

struct claim_record record_granted(const struct lease *lease)
{
    const struct sandbox *sandbox = lease->claim.sandbox;
    int64_t arrived_at = lease->record.arrived_at;
    return (struct claim_record){.arrived_at = arrived_at,
                                 .granted = true,
                                 .granted_at = lease->manager->engine.now,
                                 .wait = MAX(0, sandbox->ready_at - arrived_at),
                                 .lead_time = sandbox->ready_at - sandbox->created_at};
}

void record_end(struct lease *lease, int outcome)
{
    static const char *const names[] = {
        [OUTCOME_QUEUE_FULL] = "queue-full",   [OUTCOME_TIMED_OUT] = "timed-out",
        [OUTCOME_POOL_FAILED] = "pool-failed", [OUTCOME_CANCELLED] = "cancelled",
        [OUTCOME_REPLACED] = "replaced",       [OUTCOME_RELEASED] = "released",
        [OUTCOME_EXPIRED] = "expired",         [OUTCOME_LOST] = "lost",
        [OUTCOME_STOPPED] = "stopped",
    };
    struct claim_record *record = &lease->record;
    if (!lease->manager->outputs.recorder)
        return;
    int64_t now = lease->manager->engine.now;
    if (!record->granted)
        record->wait = now - record->arrived_at;
    add_row(lease, record->granted ? MAX(0, now - record->granted_at) : 0, names[outcome]);
}
