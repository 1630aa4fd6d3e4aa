#include <inttypes.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "programs/cli/execution.h"
#include "programs/mcp/tools.h"

enum {
    DEFAULT_SECONDS = 120
};

static void write_result(FILE *text, const struct warmcell_result *result, int64_t seconds)
{
    const struct warmcell_output *output = &result->out;
    fwrite(output->data, 1, output->head, text);
    if (output->cut)
        fprintf(text,
                "\n[... %" PRIu64
                " bytes cut; to see all, send the output to a file and read or grep that ...]\n",
                output->cut);
    fwrite(output->data + output->head, 1, output->length - output->head, text);
    if (output->length && output->data[output->length - 1] != '\n')
        fputc('\n', text);

    if (result->exit->commit_error)
        fprintf(text, "[its changes to the environment were not kept: %s]\n", result->exit->commit_error);
    if (result->exit->out_of_memory)
        fprintf(text, "[" OUT_OF_MEMORY_FORMAT "; its files are kept]\n",
                format_size((int64_t)result->exit->memory_limit).text);
    if (result->exit->timed_out)
        fprintf(text, "[timed out after %" PRId64 " s, and was killed]\n", seconds);
    fprintf(text, "[exit code %d]", result->exit->exit_code);
}

static int run_command(struct tool_call *call)
{
    int64_t seconds = call_count(call, "timeout_seconds", DEFAULT_SECONDS);
    const struct warmcell_command command = {.size = sizeof command,
                                             .flags = WARMCELL_MERGE_STDERR,
                                             .script = call_text(call, "command"),
                                             .cwd = call_text(call, "cwd"),
                                             .timeout = seconds * SECOND};
    warmcell_process *process = NULL;
    int code = warmcell_exec(call->sandbox, &command, &process, &call->error);
    if (code)
        return code;

    const struct warmcell_result *result = NULL;
    call->watch(call, process);
    code = warmcell_process_collect(process, RESULT_BYTES, &result, &call->error);
    call->watch(call, NULL);
    if (!code)
        write_result(call->text, result, seconds);
    warmcell_process_close(process);
    return code;
}

const struct tool tool_run_command = {
    .name = "run_command",
    .description = "Run a bash script in the sandbox, and get its output (stdout and stderr together) and "
                   "exit code. Exported variables and the current directory carry over to later commands. "
                   "There is no stdin. To leave a server running, start it with `&` and send its output to a "
                   "file. Long output keeps its head and tail.",
    .run = run_command,
    .parameters =
        {
            {"command", PARAMETER_TEXT, true, "The script."},
            {"timeout_seconds", PARAMETER_COUNT, false,
             "After this, it and all that it started are killed. Default 120."},
            {"cwd", PARAMETER_TEXT, false, "A directory, for this command only."},
        },
};
