#include "guest/warm_up.h"

#include <string.h>
#include <sys/socket.h>

#include "guest/commands/environment.h"

int warm_up_begin(struct guest *guest, struct error *err)
{
    autostrv struct strv argv = {0};
    autostrv struct strv env = {0};
    STRV_ADD(&argv, "sh", "-c", ":");
    /* Not the pool's environment, in which BASH_ENV could name code to run. */
    strv_add(&env, DEFAULT_LOCALE);
    const struct order order = {.directory = guest->settings->file_roots.items[0],
                                .program = guest->shell ? guest->shell : "",
                                .argv = &argv,
                                .env = &env,
                                .stdio = {guest->null, guest->null, guest->null}};
    return keepers_dispatch(&guest->keepers, &order, err);
}

int warm_up_finish(struct guest *guest, int keeper, struct error *err)
{
    identity_rehearse(&guest->fuse.identity);

    struct verdict verdict;
    if (recv(keeper, &verdict, sizeof verdict, 0) != sizeof verdict)
        return error_set(err, EIO, "cannot start a keeper for commands");
    if (verdict.kind == VERDICT_BAD_DIRECTORY)
        return error_set(err, verdict.value, "the command user cannot enter the workdir: %s",
                         strerror(verdict.value));
    if (verdict.kind == VERDICT_NOT_STARTED)
        return error_set(err, verdict.value, "cannot start a process as the command user: %s",
                         strerror(verdict.value));
    keepers_return(&guest->keepers, keeper, verdict.reusable);
    return 0;
}
