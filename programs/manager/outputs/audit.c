/* The audit log: one JSON object on each line. docs/operations.md has the events. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "programs/manager/internal.h"

struct audit {
    char *path;
    int fd;
    struct stat opened;
    bool line_is_open; /* the file ends in half a line */
    uint64_t lost;     /* since a line was last written */
};

static uint64_t all_lost;

static bool ends_in_half_a_line(const struct audit *self)
{
    char last = '\n';
    autoclose int fd = S_ISREG(self->opened.st_mode) ? open(self->path, O_RDONLY | O_CLOEXEC) : -1;
    return fd >= 0 && self->opened.st_size && pread(fd, &last, 1, self->opened.st_size - 1) == 1 &&
           last != '\n';
}

/* A pipe that is full loses lines; it does not stop the manager. */
static int open_file(struct audit *self, struct error *err)
{
    autoclose int fd =
        open(self->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0640);
    if (fd < 0 || fstat(fd, &self->opened) < 0)
        return error_errno(err, "cannot open %s", self->path);
    close_at(&self->fd);
    self->fd = take_fd(&fd);
    self->line_is_open = ends_in_half_a_line(self);
    return 0;
}

struct audit *audit_open(const char *path, struct error *err)
{
    struct audit *self = xmalloc(sizeof *self);
    *self = (struct audit){.path = xstrdup(path), .fd = -1};
    autofree char *folder = path_parent(path);
    if (make_folders(folder, 0755, err) < 0 || open_file(self, err) < 0)
        audit_close(TAKE(self));
    return self;
}

void audit_close(struct audit *self)
{
    if (!self)
        return;
    close_at(&self->fd);
    free(self->path);
    free(self);
}

/* A file that was rotated away is followed by a new one, if that can be made. */
static void write_line(struct audit *self, const char *text)
{
    struct stat info;
    if (stat(self->path, &info) < 0 || info.st_ino != self->opened.st_ino ||
        info.st_dev != self->opened.st_dev)
        open_file(self, &(struct error){0});
    autofree char *line = xformat("%s%s\n", self->line_is_open ? "\n" : "", text);
    ssize_t length = write(self->fd, line, strlen(line));
    if (length > 0)
        self->line_is_open = line[length - 1] != '\n';
    if (length == (ssize_t)strlen(line)) {
        if (self->lost)
            log_warning("audit: %s lacks %" PRIu64 " events that could not be written", self->path,
                        self->lost);
        self->lost = 0;
        return;
    }
    if (!self->lost++)
        log_error("audit: cannot write %s: %s; events are lost until that is put right", self->path,
                  strerror(length < 0 ? errno : ENOSPC));
    all_lost++;
}

uint64_t audit_failures(void)
{
    return all_lost;
}

void audit(struct manager *manager, const char *event, json_t *fields)
{
    json_auto_t *taken = fields;
    if (!manager->outputs.audit)
        return;
    json_auto_t *entry = json_pack("{ss ss}", "time", clock_format_utc(clock_utc()).text, "event", event);
    json_object_update(entry, taken);
    autofree char *text = json_dumps(entry, JSON_COMPACT);
    write_line(manager->outputs.audit, text ? text : "{}");
}

json_t *audit_text(const char *text)
{
    autofree char *printable = xstrdup(text);
    text_make_printable(printable);
    return json_string(printable);
}

json_t *audit_texts(const struct strv *texts)
{
    json_t *list = json_array();
    for (size_t i = 0; i < texts->count; i++)
        json_array_append_new(list, audit_text(texts->items[i]));
    return list;
}

void audit_lease(const struct lease *lease, const char *event, json_t *fields)
{
    json_auto_t *taken = fields;
    if (!lease->manager->outputs.audit)
        return;
    json_t *key = lease->agent ? json_pack("{ss ss}", "agent", lease->agent, "id", lease->key_id) : NULL;
    json_t *entry =
        json_pack("{ss* ss ss so* so}", "id", lease->id[0] ? lease->id : NULL, "pool", lease->pool_name,
                  "owner", lease->owner, "key", key, "allow", audit_texts(&lease->rule_texts));
    json_object_update(entry, taken);
    audit(lease->manager, event, entry);
}

void audit_claim(const struct lease *lease, const struct pool_config *made_by)
{
    if (!lease->manager->outputs.audit)
        return;
    autostrv struct strv always = {0};
    rules_texts(rules_items(&made_by->egress.always), &always);
    const struct plugin *policy = made_by->policy.plugin;
    audit_lease(lease, "claim",
                json_pack("{so ss ss ss? ss}", "always", audit_texts(&always), "isolation", lease->isolation,
                          "allocator", made_by->allocator.plugin->descriptor.name, "policy",
                          policy ? policy->descriptor.name : NULL, "expires_at",
                          clock_format_utc(lease->granted_at + lease->claim.ttl).text));
}
