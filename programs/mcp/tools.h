/* The tools that a model gets. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "lib/base/memory.h"
#include "sdk/c/warmcell.h"

enum {
    RESULT_BYTES = 30000 /* about 8,000 tokens */
};

struct tool_call {
    json_t *arguments; /* checked against the tool's parameters */
    warmcell_sandbox *sandbox;
    FILE *text; /* the result */
    struct warmcell_error error;
    /* A tool calls it with a command that has started, and with NULL before it closes that. Either lets the
     * next call begin. */
    void (*watch)(struct tool_call *call, warmcell_process *process);
};

enum parameter_type {
    PARAMETER_TEXT,
    PARAMETER_CONTENT, /* text that may hold a NUL */
    PARAMETER_COUNT,   /* from 1 */
    PARAMETER_FLAG,
};

struct parameter {
    const char *name;
    enum parameter_type type;
    bool required;
    const char *description;
};

struct tool {
    const char *name;
    const char *description;
    bool read_only;
    int (*run)(struct tool_call *call); /* 0, or the code of its error */
    struct parameter parameters[6];     /* ends with a NULL name */
};

extern const struct tool tool_run_command, tool_read_file, tool_write_file, tool_edit_file, tool_list_files,
    tool_find_files, tool_grep;

/* NULL for none. `name` may be NULL. */
const struct tool *tool_find(const char *name);
json_t *tools_describe(void);
int tool_check_arguments(const struct tool *tool, struct tool_call *call);

/* NULL, `otherwise` and false for an argument that was left out. */
const char *call_text(const struct tool_call *call, const char *name);
int64_t call_count(const struct tool_call *call, const char *name, int64_t otherwise);
bool call_flag(const struct tool_call *call, const char *name);
PRINTF(2, 3) int call_refuse(struct tool_call *call, const char *format, ...);

/* Writes the head and the tail of whole lines, when they pass RESULT_BYTES, and between them which of the
 * `unit`s were cut, counted from `first`, and the advice. */
void call_write_lines(struct tool_call *call, const char *text, size_t length, const char *unit,
                      int64_t first, const char *advice);
