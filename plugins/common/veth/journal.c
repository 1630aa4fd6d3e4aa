/* A file for each sandbox in the policy's state folder, so that its rules and open connections outlast the
 * manager. A later line adds to the earlier ones:
 *
 *   link ADDRESS HAS_IPV6 PUBLIC_PORT
 *   rules RULE...                  in place of those before
 *   lookup NAME ADDRESS EXPIRES    on the monotonic clock, since no sandbox outlasts a boot */
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/units.h"
#include "plugins/common/veth/internal.h"

/* It is then written afresh, which takes less than half of this. */
#define LARGEST_JOURNAL (4 * MIB)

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

/* NULL after a failure. */
static FILE *begin(const struct member *member, const char *mode)
{
    autofree char *path = path_join(member->veth->host->state_dir, member->id);
    int flags = mode[0] == 'a' ? O_APPEND : O_CREAT | O_TRUNC;
    autoclose int fd = member->journal_failed ? -1 : open(path, O_WRONLY | O_CLOEXEC | flags, 0600);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
    if (stream)
        take_fd(&fd);
    return stream;
}

/* A journal that is behind could bring back a rule that was withdrawn, so it is removed. */
static void end(struct member *member, FILE *stream)
{
    bool written = stream && fflush(stream) == 0 && !ferror(stream);
    member->journal_size = written ? (size_t)ftello(stream) : 0;
    if (!written && !member->journal_failed) {
        autofree char *message =
            xformat("sandbox %s will lose its network if the manager restarts: cannot write to %s: %m",
                    member->id, member->veth->host->state_dir);
        member->veth->host->log(member->veth->host, WARMCELL_LOG_WARNING, message);
        member->journal_failed = true;
        journal_remove(member->veth, member->id);
    }
    if (stream)
        fclose(stream);
}

void journal_write(struct member *member)
{
    const struct link *link = &member->link;
    FILE *stream = begin(member, "w");
    if (stream) {
        fprintf(stream, "link %s %d %u\n", address_format(&link->address).text, link->address6.family != 0,
                link->public_port);
        print_rules(stream, member);
        for (size_t i = 0; i < member->lookups.count; i++)
            print_lookup(stream, &member->lookups.items[i]);
    }
    end(member, stream);
}

/* `lookups` is NULL for the rules. */
static void append(struct member *member, const struct lookup *lookups, size_t count)
{
    if (member->journal_size > LARGEST_JOURNAL) {
        journal_write(member);
        return;
    }
    FILE *stream = begin(member, "a");
    for (size_t i = 0; stream && i < count; i++)
        print_lookup(stream, &lookups[i]);
    if (stream && !lookups)
        print_rules(stream, member);
    end(member, stream);
}

void journal_add_rules(struct member *member)
{
    append(member, NULL, 0);
}

void journal_add_lookups(struct member *member, const struct lookup *lookups, size_t count)
{
    append(member, lookups, count);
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

struct member *journal_read(struct veth *veth, const char *id)
{
    autofree char *path = path_join(veth->host->state_dir, id);
    size_t size = 0;
    autofree char *text = read_file(path, 2 * LARGEST_JOURNAL, &size);
    if (!text || !size || text[size - 1] != '\n')
        return NULL;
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
        member->journal_size = size;
    return member;
}
