/* The file calls. Their context is the struct guest. */
#pragma once

#include "lib/rpc/call.h"

typedef void file_call(struct rpc_call *call, const void *request, void *context);

file_call serve_write_files, serve_write_file; /* writing.c */
file_call serve_get_read_files_plan;           /* plan.c */
file_call serve_read_files, serve_read_file;   /* reading.c */
file_call serve_stat, serve_list_files;        /* listing.c */
file_call serve_grep;                          /* grep.c */
file_call serve_remove, serve_rename;          /* moving.c */
