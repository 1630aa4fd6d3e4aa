/* Makes one call of libwarmcell, so that the tests can put the same cases to it and to the Python package. It
 * reads a JSON object from stdin, and prints one. Bytes are hex. See tests/support/c_client.py. */
#include <jansson.h>
#include <string.h>
#include <warmcell.h>

#include "base/strv.h"

static json_t *request;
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

static const char *bytes_of(const json_t *hex)
{
    size_t length = json_string_length(hex) / 2;
    const char *digits = json_string_value(hex);
    char *bytes = digits ? keep(xcalloc(length + 1, 1)) : NULL;
    for (size_t i = 0; bytes && i < length; i++)
        bytes[i] = (char)strtol((const char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    return bytes;
}

static json_t *hex_of(const char *bytes, size_t length)
{
    autofree char *hex = xmalloc(2 * length + 1);
    for (size_t i = 0; i < 2 * length; i++)
        hex[i] = "0123456789abcdef"[(unsigned char)bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return bytes ? json_stringn_nocheck(hex, 2 * length) : json_null();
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
    int code =
        input ? warmcell_process_write(process, bytes_of(input), json_string_length(input) / 2, &error) : 0;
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
                               json_pack("{si sb so so sb ss?}", "exit_code", result->exit->exit_code,
                                         "timed_out", result->exit->timed_out, "stdout",
                                         hex_of(result->out.data, result->out.length), "stderr",
                                         hex_of(result->err.data, result->err.length), "truncated",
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
        files[i] = (struct warmcell_file){sizeof *files,
                                          (uint32_t)number("flags"),
                                          (uint32_t)number("type"),
                                          (uint32_t)number("mode"),
                                          paths[i],
                                          bytes_of(content),
                                          json_string_length(content) / 2};
    }
    return warmcell_write_files(sandbox, files, count, &list, &error);
}

static int perform(const char *call)
{
    const struct warmcell_search search = {sizeof search,   (uint32_t)number("flags"),
                                           text("path"),    text("glob"),
                                           text("pattern"), (uint64_t)number("limit")};
    const struct warmcell_copy_options options = {.size = sizeof options, .exclude = texts("exclude")};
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
                                        hex_of(entry->path, strlen(entry->path)), "message", entry->message,
                                        "errno", entry->os_error, "type", (int)entry->type, "mode",
                                        (int)entry->mode, "size", (json_int_t)entry->size, "mtime",
                                        (json_int_t)entry->mtime, "line", (json_int_t)entry->line, "is_cut",
                                        entry->is_cut, "content", hex_of(entry->content, entry->length)));
    return array;
}

int main(void)
{
    request = json_loadf(stdin, 0, NULL);
    response = json_object();
    int code = warmcell_connect(text("handle"), WARMCELL_NO_RENEWAL, &sandbox, &error);
    code = code ? code : perform(text("call"));
    json_object_update_new(response, json_pack("{si si ss so sb}", "code", code, "errno", error.os_error,
                                               "message", error.message, "entries", entries(),
                                               "list_is_truncated", warmcell_list_is_truncated(list)));
    warmcell_list_free(list);
    warmcell_sandbox_close(sandbox);
    return json_dumpf(response, stdout, JSON_COMPACT) < 0;
}
