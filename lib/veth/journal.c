/* A file for each sandbox in the policy's state folder, so that its rules and open connections outlast the
 * manager. A later line adds to the earlier ones:
 *
 *   link ADDRESS HAS_IPV6 PUBLIC_PORT
 *   rules RULE...                  in place of those before
 *   lookup NAME ADDRESS EXPIRES    on the monotonic clock, since no sandbox outlasts a boot */
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/units.h"
#include "lib/veth/internal.h"

/* It is then written afresh, which takes less than half of this. */
#define LARGEST_JOURNAL (4 * MIB)
#define RETRY_PAUSE SECOND

void journal_remove(const struct veth *veth, const char *id)
{
    autofree char *path = path_join(veth->host->state_dir, id);
    unlink(path);
}

static void print_rules(FILE *stream, const struct member *member)
{
    autostrv struct strv texts = {0};
    rules_texts(rules_items(&member->link.rules), &texts);
    fputs("rules", stream);
    for (size_t i = 0; i < texts.count; i++)
        fprintf(stream, " %s", texts.items[i]);
    fputc('\n', stream);
}

static void print_lookup(FILE *stream, const struct lookup *lookup)
{
    fprintf(stream, "lookup %s %s %" PRId64 "\n", lookup->name, address_format(&lookup->address).text,
            lookup->expires);
}

static FILE *open_text(char **text, size_t *size)
{
    FILE *stream = open_memstream(text, size);
    if (!stream)
        abort();
    return stream;
}

int journal_write(struct member *member, struct error *err)
{
    const struct link *link = &member->link;
    autofree char *text = NULL;
    size_t size = 0;
    FILE *stream = open_text(&text, &size);
    fprintf(stream, "link %s %d %u\n", address_format(&link->address).text, link->address6.family != 0,
            link->public_port);
    print_rules(stream, member);
    for (size_t i = 0; i < member->lookups.count; i++)
        print_lookup(stream, &member->lookups.items[i]);
    fclose(stream);
    autofree char *path = path_join(member->veth->host->state_dir, member->id);
    if (replace_file(path, text, size, 0600, err) < 0)
        return error_result(err);
    member->journal = (struct journal){.first_line = strcspn(text, "\n") + 1, .size = size};
    return 0;
}

static void catch_up(void *argument)
{
    struct member *member = argument;
    const struct warmcell_host *host = member->veth->host;
    if (member->busy || journal_write(member, &(struct error){0}) < 0)
        member->journal.retry = host->timer(host, RETRY_PAUSE, catch_up, member);
}

/* Old rules could bring back one that was withdrawn, so they are cut off. That takes neither room nor a
 * descriptor. */
static void fall_behind(struct member *member, const char *path, bool rules_changed)
{
    const struct warmcell_host *host = member->veth->host;
    struct journal *journal = &member->journal;
    if (!journal->retry) {
        autofree char *message =
            xformat("cannot write %s: %m; until that works, a restart may close what sandbox %s can reach",
                    path, member->id);
        host->log(host, WARMCELL_LOG_WARNING, message);
        journal->retry = host->timer(host, RETRY_PAUSE, catch_up, member);
    }
    if (rules_changed)
        journal->size = journal->first_line;
    if (truncate(path, (off_t)journal->size) < 0)
        unlink(path);
}

/* `lookups` is NULL for the rules. */
static void append(struct member *member, const struct lookup *lookups, size_t count)
{
    struct journal *journal = &member->journal;
    if (!journal->retry && journal->size > LARGEST_JOURNAL && journal_write(member, &(struct error){0}) == 0)
        return;
    autofree char *text = NULL;
    size_t size = 0;
    FILE *stream = open_text(&text, &size);
    for (size_t i = 0; i < count; i++)
        print_lookup(stream, &lookups[i]);
    if (!lookups)
        print_rules(stream, member);
    fclose(stream);

    autofree char *path = path_join(member->veth->host->state_dir, member->id);
    bool may_grow = !journal->retry && journal->size <= LARGEST_JOURNAL;
    autoclose int fd = may_grow ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (fd >= 0 && write_all(fd, text, size) == 0)
        journal->size += size;
    else
        fall_behind(member, path, !lookups);
}

void journal_add_rules(struct member *member)
{
    append(member, NULL, 0);
}

void journal_add_lookups(struct member *member, const struct lookup *lookups, size_t count)
{
    append(member, lookups, count);
}

void journal_close(struct member *member)
{
    if (member->journal.retry)
        member->veth->host->cancel(member->veth->host, member->journal.retry);
}

static struct member *read_link_line(struct veth *veth, const char *id, const struct strv *words)
{
    const struct prefix *subnet = &veth->plan.subnet;
    struct address address;
    unsigned port = 0;
    if (words->count != 4 || strcmp(words->items[0], "link") != 0 ||
        !address_parse(words->items[1], &address) || !prefix_has(subnet, &address) ||
        !decimal_parse(words->items[3], strlen(words->items[3]), UINT16_MAX, &port))
        return NULL;
    struct member *member = member_new(veth, id, subnet_slot(subnet, &address));
    member->link.address6 =
        words->items[2][0] == '1' ? subnet_twin(prefix_of(&address)).address : (struct address){0};
    member->link.public_port = (uint16_t)port;
    return member;
}

static bool read_line(struct member *member, const struct strv *words)
{
    struct address address;
    struct error unused;
    if (words->count == 4 && strcmp(words->items[0], "lookup") == 0 &&
        address_parse(words->items[2], &address)) {
        lookups_remember(&member->lookups, words->items[1], &address, strtoll(words->items[3], NULL, 10));
        return true;
    }
    if (!words->count || strcmp(words->items[0], "rules") != 0)
        return false;
    rules_clear(&member->link.rules);
    for (size_t i = 1; i < words->count; i++)
        if (rules_parse(&member->link.rules, words->items[i], &unused) < 0)
            return false;
    return true;
}

struct member *journal_read(struct veth *veth, const char *id, struct error *err)
{
    autofree char *path = path_join(veth->host->state_dir, id);
    size_t size = 0;
    autofree char *text = is_sandbox_id(id) ? read_file(path, 2 * LARGEST_JOURNAL, &size) : xstrdup("");
    if (!text && errno != ENOENT && errno != EFBIG) {
        error_fill_errno(err, "cannot read %s", path);
        return NULL;
    }
    error_fill(err, ENODEV, "its network was not recorded");
    /* Half a line is of a change that was never answered. */
    char *last = text ? strrchr(text, '\n') : NULL;
    if (!last || (last + 1 < text + size && truncate(path, last + 1 - text) < 0))
        return NULL;
    last[1] = '\0';
    const struct journal journal = {.first_line = strcspn(text, "\n") + 1, .size = strlen(text)};
    struct member *member = NULL;
    char *lines = NULL;
    for (char *line = strtok_r(text, "\n", &lines); line; line = strtok_r(NULL, "\n", &lines)) {
        autostrv struct strv words = {0};
        char *rest = NULL;
        for (char *word = strtok_r(line, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
            strv_add(&words, word);
        if (!member && !(member = read_link_line(veth, id, &words)))
            return NULL;
        if (line != text && !read_line(member, &words)) {
            member_free(member);
            return NULL;
        }
    }
    if (member)
        member->journal = journal;
    return member;
}
