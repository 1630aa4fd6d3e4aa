/* Any text is refused with a message that shows no secret, or opens as a sandbox whose own handle says the
 * same. */
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <string.h>

#include "lib/base/memory.h"
#include "sdk/c/warmcell.h"
#include "tests/fuzz/target.h"

/* In place of libgrpc's, so that no input chooses an address to reach. */
grpc_channel *grpc_channel_create(const char *target, grpc_channel_credentials *creds,
                                  const grpc_channel_args *args)
{
    (void)target, (void)creds, (void)args;
    return grpc_lame_client_channel_create("nowhere", GRPC_STATUS_UNAVAILABLE, "it leads nowhere");
}

/* The handle of the sandbox that `text` opens, or NULL. */
static char *reopen(const char *text, struct warmcell_error *error)
{
    warmcell_sandbox *sandbox = NULL;
    int code = warmcell_connect(text, WARMCELL_NO_RENEWAL, &sandbox, error);
    assert(code ? !sandbox && error->code == code && error->message[0] : sandbox != NULL);
    char *handle = code ? NULL : warmcell_sandbox_handle(sandbox);
    assert(code || handle);
    warmcell_sandbox_close(sandbox);
    return handle;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = xcalloc(size + 1, 1);
    memcpy(text, data, size);
    struct warmcell_error error = {0};
    autofree char *first = reopen(text, &error);
    autofree char *second = first ? reopen(first, &error) : NULL;
    assert(!first || (second && strcmp(first, second) == 0));
    /* A message may quote the id and the endpoint, and a mutation can copy anything into those. */
    assert(first || error.code != WARMCELL_ERROR_INVALID || !strstr(error.message, "PRIVATE KEY"));
    return 0;
}
