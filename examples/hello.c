/* Claims a sandbox, writes a program, runs it, and reads what that wrote. It needs a running manager.
 *
 *   cc hello.c $(pkg-config --cflags --libs warmcell) */
#include <stdio.h>
#include <string.h>
#include <warmcell.h>

static int work(warmcell_sandbox *sandbox, struct warmcell_error *error)
{
    const char *program = "echo $((6 * 7)) >answer; echo done";
    const struct warmcell_file file = {
        .size = sizeof file, .path = "job.sh", .content = program, .length = strlen(program)};
    const struct warmcell_command command = {
        .size = sizeof command, .script = "sh job.sh", .timeout = 30000000};
    warmcell_process *process = NULL;
    const struct warmcell_result *result = NULL;
    warmcell_list *files = NULL;

    int failed = warmcell_write_files(sandbox, &file, 1, NULL, error) ||
                 warmcell_exec(sandbox, &command, &process, error) ||
                 warmcell_process_collect(process, 0, &result, error) ||
                 warmcell_read_files(sandbox, (const char *const[]){"answer", NULL}, 0, &files, error);
    if (!failed)
        printf("status %d, output %sanswer %s", result->exit->exit_code, result->out.data,
               warmcell_list_entry(files, 0)->content);
    warmcell_list_free(files);
    warmcell_process_close(process);
    return failed;
}

int main(void)
{
    struct warmcell_error error;
    warmcell_manager *manager = NULL;
    warmcell_sandbox *sandbox = NULL;
    int failed = warmcell_manager_open(NULL, &manager, &error) ||
                 warmcell_claim(manager, NULL, &sandbox, &error) || work(sandbox, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);

    if (sandbox)
        warmcell_release(sandbox, 0, NULL);
    warmcell_sandbox_close(sandbox);
    warmcell_manager_close(manager);
    return failed;
}
