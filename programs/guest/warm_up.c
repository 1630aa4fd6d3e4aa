#include "programs/guest/warm_up.h"

#include <string.h>

int warm_up(struct guest *guest, struct error *err)
{
    pipe_stock_refill(&guest->pipes, &guest->loop);
    identity_rehearse(&guest->fuse.identity);

    struct verdict verdict;
    if (shell_await_first(&guest->shell, &verdict) || verdict.kind == VERDICT_ENDED)
        return 0;
    return error_set(err, verdict.value, "%s: %s",
                     verdict.kind == VERDICT_BAD_DIRECTORY ? "the command user cannot enter the workdir"
                                                           : "cannot start a process as the command user",
                     strerror(verdict.value));
}
