/* Takes the samples of bench/suite/files.py through libwarmcell. Usage: measure_files HANDLE_FILE WHAT COUNT
 *
 * Each is of COUNT text files of 10 KB, ten to a folder, in the folder "tree". It prints times in
 * microseconds: one for a call of the library, or one for each command. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <warmcell.h>

#include "lib/base/clock.h"
#include "lib/base/files.h"

enum {
    FILE_SIZE = 10240,
    LINE_SIZE = 64,
    FILES_PER_NEEDLE = 100,
};

static struct warmcell_error error;
static warmcell_sandbox *sandbox;
static struct warmcell_file *files;
static struct strv paths;

static void check(int code)
{
    if (!code)
        return;
    fprintf(stderr, "measure_files: %s\n", error.message[0] ? error.message : "a result is wrong");
    exit(1);
}

static void report(int64_t begun)
{
    printf("%" PRId64 " ", clock_now() - begun);
}

static void check_content(size_t index, const char *content, size_t length)
{
    check(length != FILE_SIZE || memcmp(content, files[index].content, FILE_SIZE) != 0);
}

static void write_all_files(void)
{
    int64_t begun = clock_now();
    check(warmcell_write_files(sandbox, files, paths.count, NULL, &error));
    report(begun);
}

static void read_all_files(void)
{
    warmcell_list *list = NULL;
    int64_t begun = clock_now();
    check(warmcell_read_files(sandbox, strv_items(&paths), 0, &list, &error));
    report(begun);
    for (size_t i = 0; i < paths.count; i++)
        check_content(i, warmcell_list_entry(list, i)->content, warmcell_list_entry(list, i)->length);
    warmcell_list_free(list);
}

static void grep(void)
{
    const struct warmcell_search search = {.size = sizeof search, .path = "tree", .pattern = "need[l]e"};
    warmcell_list *list = NULL;
    int64_t begun = clock_now();
    check(warmcell_grep(sandbox, &search, &list, &error));
    report(begun);
    size_t last = (paths.count - 1) / FILES_PER_NEEDLE;
    check(!warmcell_list_entry(list, last) || warmcell_list_entry(list, last + 1));
    warmcell_list_free(list);
}

/* An argv, since that is faster than a script for one program. */
static void run_for_file(size_t index, bool writes)
{
    autofree char *target = xformat("of=%s", paths.items[index]);
    const char *const writer[] = {"dd", target, "bs=64k", "status=none", NULL};
    const char *const reader[] = {"cat", paths.items[index], NULL};
    const struct warmcell_command command = {
        .size = sizeof command, .flags = writes ? WARMCELL_WITH_STDIN : 0, .argv = writes ? writer : reader};
    warmcell_process *process = NULL;
    const struct warmcell_result *result = NULL;
    int64_t begun = clock_now();
    check(warmcell_exec(sandbox, &command, &process, &error));
    if (writes) {
        check(warmcell_process_write(process, files[index].content, FILE_SIZE, &error));
        warmcell_process_close_stdin(process);
    }
    check(warmcell_process_collect(process, 0, &result, &error) || result->exit->exit_code);
    report(begun);
    if (!writes)
        check_content(index, result->out.data, result->out.length);
    warmcell_process_close(process);
}

static char *fill(char *content, size_t index)
{
    for (size_t at = 0; at < FILE_SIZE; at += LINE_SIZE) {
        const char *word = index % FILES_PER_NEEDLE == 0 && at == FILE_SIZE / 2 ? "needle" : "handle";
        snprintf(content + at, LINE_SIZE, "    let value_%07zu = %s(request, options, %07zu); // ...", index,
                 word, at);
        content[at + LINE_SIZE - 1] = '\n';
    }
    return content;
}

int main(int argc, char **argv)
{
    autofree char *handle = argc == 4 ? read_file(argv[1], 1 << 16, NULL) : NULL;
    if (!handle)
        return 2;
    size_t count = strtoul(argv[3], NULL, 10);
    files = xcalloc(count, sizeof *files);
    autofree char *contents = xcalloc(count, FILE_SIZE);
    for (size_t i = 0; i < count; i++) {
        strv_addf(&paths, "tree/d%zu/f%zu", i / 10, i);
        files[i] = (struct warmcell_file){.size = sizeof *files,
                                          .path = paths.items[i],
                                          .content = fill(contents + i * FILE_SIZE, i),
                                          .length = FILE_SIZE};
    }
    check(warmcell_connect(handle, WARMCELL_NO_RENEWAL, &sandbox, &error) ||
          warmcell_stat(sandbox, ".", 0, NULL, &error)); /* the handshake */

    const char *what = argv[2];
    if (strcmp(what, "write") == 0)
        write_all_files();
    else if (strcmp(what, "read") == 0)
        read_all_files();
    else if (strcmp(what, "grep") == 0)
        grep();
    else
        for (size_t i = 0; i < count; i++)
            run_for_file(i, strcmp(what, "write_each") == 0);
    warmcell_sandbox_close(sandbox);
    return 0;
}
