#include "programs/guest/routes.h"

#include "programs/guest/commands/background.h"
#include "programs/guest/commands/exec.h"
#include "programs/guest/files/service.h"
#include "programs/guest/probe.h"

const struct rpc_route guest_routes[] = {
    {&RPC_EXEC, serve_exec},
    {&RPC_START, serve_start},
    {&RPC_ATTACH, serve_attach},
    {&RPC_SEND_INPUT, serve_send_input},
    {&RPC_SIGNAL, serve_signal},
    {&RPC_RESIZE, serve_resize},
    {&RPC_SET_ENVIRONMENT, serve_set_environment},
    {&RPC_WRITE_FILES, serve_write_files},
    {&RPC_WRITE_FILE, serve_write_file},
    {&RPC_GET_READ_FILES_PLAN, serve_get_read_files_plan},
    {&RPC_READ_FILES, serve_read_files},
    {&RPC_READ_FILE, serve_read_file},
    {&RPC_STAT, serve_stat},
    {&RPC_REMOVE, serve_remove},
    {&RPC_RENAME, serve_rename},
    {&RPC_LIST_FILES, serve_list_files},
    {&RPC_GREP, serve_grep},
    {&RPC_PROBE, serve_probe}, /* the shim passes it on from the manager alone */
    {0},
};
