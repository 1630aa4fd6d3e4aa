#include "programs/cli/lease_access.h"

#include "programs/cli/handles.h"

int lease_access_open(struct lease_access *access, const char *id, const char *address,
                      struct warmcell_error *error)
{
    autosandbox warmcell_sandbox *sandbox = NULL;
    int code = handle_open(id, WARMCELL_NO_RENEWAL, &sandbox, error);
    if (code && code != WARMCELL_ERROR_NOT_FOUND)
        return code;
    if (sandbox)
        access->token = xstrdup(control_lease_token(sandbox));
    if (address || !sandbox)
        return warmcell_manager_open(address, &access->manager, error);
    return warmcell_manager_open_tls(control_manager_address(sandbox), control_tls_dir(sandbox),
                                     &access->manager, error);
}

void lease_access_close(struct lease_access *access)
{
    warmcell_manager_close(access->manager);
    free_secret(access->token);
}
