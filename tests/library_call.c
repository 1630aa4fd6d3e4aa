/* Makes one call of libwarmcell, so that the tests can put the same cases to it and to the Python package. It
 * reads a JSON object and a heap from stdin, and prints a heap, a line break and an object. Bytes travel in
 * a heap, each run after its length, and the object gives their offset. See tests/support/c_client.py. */
#include <jansson.h>
#include <string.h>
#include <warmcell.h>

#include "lib/base/strv.h"

static json_t *request;
static char *heap;
static json_t *response;
static warmcell_sandbox *sandbox;
static warmcell_list *list;
static struct warmcell_error error;
static void **allocations;
static size_t allocation_count;

static void *keep(void *pointer)
{
    if (allocation_count % 65536 == 0)
        allocations = xrealloc(allocations, allocation_count + 65536, sizeof *allocations);
    return allocations[allocation_count++] = pointer;
}

static uint64_t length_of(const json_t *place)
{
    uint64_t length = 0;
    if (place)
        memcpy(&length, heap + json_integer_value(place), sizeof length);
    return length;
}

/* A copy, so that the sanitizer sees a read past its end. */
static const char *bytes_of(const json_t *place)
{
    if (!place)
        return NULL;
    char *bytes = keep(xcalloc(length_of(place) + 1, 1));
    return memcpy(bytes, heap + json_integer_value(place) + sizeof(uint64_t), length_of(place));
}

static json_t *put_bytes(const char *bytes, uint64_t length)
{
    static uint64_t written;
    if (!bytes)
        return json_null();
    json_t *place = json_integer((json_int_t)written);
    written += fwrite(&length, 1, sizeof length, stdout);
    written += fwrite(bytes, 1, length, stdout);
    return place;
}

static void read_request(void)
{
    request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
    size_t size = (size_t)json_integer_value(json_object_get(request, "heap_size"));
    heap = xmalloc(size + 1);
    if (fread(heap, 1, size, stdin) != size)
        abort();
}

static const char *text(const char *key)
{
    return bytes_of(json_object_get(request, key));
}

static int64_t number(const char *key)
{
    return json_integer_value(json_object_get(request, key));
}

static const char *const *texts(const char *key)
{
    const json_t *array = json_object_get(request, key);
    const char **items = array ? keep(xcalloc(json_array_size(array) + 1, sizeof *items)) : NULL;
    for (size_t i = 0; items && i < json_array_size(array); i++)
        items[i] = bytes_of(json_array_get(array, i));
    return items;
}

static struct warmcell_command command(void)
{
    return (struct warmcell_command){sizeof(struct warmcell_command),
                                     (uint32_t)number("flags"),
                                     text("script"),
                                     texts("argv"),
                                     texts("env"),
                                     text("cwd"),
                                     number("timeout"),
                                     text("group"),
                                     (uint32_t)number("rows"),
                                     (uint32_t)number("columns")};
}

static int feed(warmcell_process *process)
{
    const json_t *input = json_object_get(request, "stdin");
    int code = input ? warmcell_process_write(process, bytes_of(input), length_of(input), &error) : 0;
    if (number("close"))
        warmcell_process_close_stdin(process);
    return code;
}

static int collect(warmcell_process *process)
{
    const struct warmcell_result *result = NULL;
    int code = warmcell_process_collect(process, 0, &result, &error);
    if (!code)
        json_object_update_new(response,
                               json_pack("{si sb sb so so sb ss?}", "exit_code", result->exit->exit_code,
                                         "out_of_memory", result->exit->out_of_memory, "timed_out",
                                         result->exit->timed_out, "stdout",
                                         put_bytes(result->out.data, result->out.length), "stderr",
                                         put_bytes(result->err.data, result->err.length), "truncated",
                                         result->out.cut || result->err.cut || result->skipped,
                                         "commit_error", result->exit->commit_error));
    return code;
}

static int use_process(const char *call)
{
    warmcell_process *process = NULL;
    const struct warmcell_command ours = command();
    int code = strcmp(call, "run") == 0
                   ? warmcell_exec(sandbox, &ours, &process, &error)
                   : warmcell_attach(sandbox, (uint64_t)number("id"), 0,
                                     strcmp(call, "wait") == 0 ? 0 : WARMCELL_NO_OUTPUT, &process, &error);
    code = code ? code : feed(process);
    code = code || strcmp(call, "send") == 0 ? code : collect(process);
    warmcell_process_close(process);
    return code;
}

static int start(void)
{
    const struct warmcell_command ours = command();
    uint64_t id = 0;
    int code = warmcell_start(sandbox, &ours, &id, &error);
    json_object_set_new(response, "id", json_integer((json_int_t)id));
    return code;
}

static int write_files(void)
{
    const char *const *paths = texts("paths");
    const json_t *contents = json_object_get(request, "contents");
    size_t count = json_array_size(contents);
    autofree struct warmcell_file *files = xcalloc(count, sizeof *files);
    for (size_t i = 0; i < count; i++) {
        const json_t *content = json_array_get(contents, i);
        files[i] = (struct warmcell_file){
            sizeof *files, (uint32_t)number("flags"), (uint32_t)number("type"), (uint32_t)number("mode"),
            paths[i],      bytes_of(content),         length_of(content)};
    }
    return warmcell_write_files(sandbox, files, count, &list, &error);
}

static int perform(const char *call)
{
    const struct warmcell_search search = {sizeof search,   (uint32_t)number("flags"),
                                           text("path"),    text("glob"),
                                           text("pattern"), (uint64_t)number("limit")};
    const struct warmcell_copy_options options = {
        .size = sizeof options, .exclude = texts("exclude"), .max_bytes = (uint64_t)number("max_bytes")};
#define CALL(name, expression) \
    if (strcmp(call, name) == 0) \
    return (expression)
    CALL("start", start());
    CALL("signal", warmcell_signal(sandbox, (uint64_t)number("id"), (int)number("signal"), &error));
    CALL("resize", warmcell_resize(sandbox, (uint64_t)number("id"), (uint32_t)number("rows"),
                                   (uint32_t)number("columns"), &error));
    CALL("write", write_files());
    CALL("read", warmcell_read_files(sandbox, texts("paths"), (uint64_t)number("max_bytes"), &list, &error));
    CALL("mkdir", warmcell_mkdir(sandbox, texts("paths"), &list, &error));
    CALL("remove", warmcell_remove(sandbox, texts("paths"), &list, &error));
    CALL("rename", warmcell_rename(sandbox, text("path"), text("new"), &error));
    CALL("stat", warmcell_stat(sandbox, text("path"), (uint32_t)number("flags"), &list, &error));
    CALL("list", warmcell_list_files(sandbox, &search, &list, &error));
    CALL("grep", warmcell_grep(sandbox, &search, &list, &error));
    CALL("upload", warmcell_upload(sandbox, text("local"), text("path"), &options, &list, &error));
    CALL("download", warmcell_download(sandbox, text("path"), text("local"), &options, &list, &error));
    return use_process(call);
}

static json_t *entries(void)
{
    json_t *array = json_array();
    const struct warmcell_entry *entry = NULL;
    for (size_t i = 0; (entry = warmcell_list_entry(list, i)); i++)
        json_array_append_new(array,
                              json_pack("{so ss? si si si sI sI sI sb so}", "path",
                                        put_bytes(entry->path, strlen(entry->path)), "message",
                                        entry->message, "errno", entry->os_error, "type", (int)entry->type,
                                        "mode", (int)entry->mode, "size", (json_int_t)entry->size, "mtime",
                                        (json_int_t)entry->mtime, "line", (json_int_t)entry->line, "is_cut",
                                        entry->is_cut, "content", put_bytes(entry->content, entry->length)));
    return array;
}

int main(void)
{
    read_request();
    response = json_object();
    int code = warmcell_connect(text("handle"), WARMCELL_NO_RENEWAL, &sandbox, &error);
    code = code ? code : perform(text("call"));
    json_object_update_new(response, json_pack("{si ss si ss so sb}", "code", code, "reason",
                                               warmcell_error_reason(&error), "errno", error.os_error,
                                               "message", error.message, "entries", entries(),
                                               "list_is_truncated", warmcell_list_is_truncated(list)));
    warmcell_list_free(list);
    warmcell_sandbox_close(sandbox);
    putchar('\n');
    return json_dumpf(response, stdout, JSON_COMPACT) < 0;
}
