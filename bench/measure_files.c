/* Takes the samples of bench/files.py through libwarmcell. Each is of COUNT files of 10 KB, ten to a folder:
 *
 *   write      in one call of the library
 *   read       back, and compared
 *   commands   written by one shell command each
 *
 * It prints the time in microseconds, and the number of gRPC calls. Usage: measure_files HANDLE_FILE WHAT
 * COUNT */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <warmcell.h>

#include "base/clock.h"
#include "base/files.h"

enum {
    FILE_SIZE = 10240
};

static struct warmcell_error error;
static int calls;

/* Stands between the library and libgrpc, which makes one of these queues for each call. */
__attribute__((visibility("default"))) void *grpc_completion_queue_create_for_pluck(void *reserved);

void *grpc_completion_queue_create_for_pluck(void *reserved)
{
    calls++;
    return ((void *(*)(void *))dlsym(RTLD_NEXT, __func__))(reserved);
}

static void check(int code)
{
    if (!code)
        return;
    fprintf(stderr, "measure_files: %s\n", error.message[0] ? error.message : "a result is wrong");
    exit(1);
}

static void write_by_command(warmcell_sandbox *sandbox, const struct warmcell_file *file, bool is_first)
{
    autofree char *script =
        is_first ? xformat("mkdir -p %.*s && cat >%s", (int)strcspn(file->path, "/"), file->path, file->path)
                 : xformat("cat >%s", file->path);
    const struct warmcell_command command = {
        .size = sizeof command, .flags = WARMCELL_WITH_STDIN, .script = script};
    warmcell_process *process = NULL;
    const struct warmcell_result *result = NULL;
    check(warmcell_exec(sandbox, &command, &process, &error) ||
          warmcell_process_write(process, file->content, file->length, &error));
    warmcell_process_close_stdin(process);
    check(warmcell_process_collect(process, 0, &result, &error) || result->exit->exit_code);
    warmcell_process_close(process);
}

int main(int argc, char **argv)
{
    autofree char *handle = argc == 4 ? read_file(argv[1], 1 << 16, NULL) : NULL;
    if (!handle)
        return 2;
    size_t count = strtoul(argv[3], NULL, 10);
    autostrv struct strv paths = {0};
    autofree struct warmcell_file *files = xcalloc(count, sizeof *files);
    autofree char *contents = xcalloc(count, FILE_SIZE);
    for (size_t i = 0; i < count; i++) {
        strv_addf(&paths, "d%zu/f%zu", i / 10, i);
        files[i] = (struct warmcell_file){.size = sizeof *files,
                                          .path = paths.items[i],
                                          .content = memset(contents + i * FILE_SIZE, (int)i, FILE_SIZE),
                                          .length = FILE_SIZE};
    }
    warmcell_sandbox *sandbox = NULL;
    warmcell_list *list = NULL;
    check(warmcell_connect(handle, WARMCELL_NO_RENEWAL, &sandbox, &error) ||
          warmcell_stat(sandbox, ".", 0, NULL, &error)); /* the handshake */

    calls = 0;
    int64_t begun = clock_now();
    if (strcmp(argv[2], "write") == 0)
        check(warmcell_write_files(sandbox, files, count, NULL, &error));
    else if (strcmp(argv[2], "read") == 0)
        check(warmcell_read_files(sandbox, strv_items(&paths), 0, &list, &error));
    else
        for (size_t i = 0; i < count; i++)
            write_by_command(sandbox, &files[i], i % 10 == 0);
    printf("%" PRId64 " %d\n", clock_now() - begun, calls);

    const struct warmcell_entry *entry = NULL;
    for (size_t i = 0; i < count && (entry = warmcell_list_entry(list, i)); i++)
        check(entry->length != FILE_SIZE || memcmp(entry->content, files[i].content, FILE_SIZE) != 0);
    warmcell_list_free(list);
    warmcell_sandbox_close(sandbox);
    return 0;
}
