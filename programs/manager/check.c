/* Tries a config's plugins, and starts nothing. */
#include <signal.h>

#include "programs/manager/internal.h"
#include "programs/manager/loop.h"

static int check_pool(const struct config *config, const struct pool_config *pool, struct assembly *assembly,
                      uv_loop_t *loop, struct error *err)
{
    if (assembly_open(assembly, config, pool, (struct assembly_setup){.loop = loop}, err) < 0)
        return error_result(err);
    struct instance *estimator = assembly_open_estimator(config, pool, err);
    int result = estimator ? 0 : error_result(err);
    instance_close(estimator);
    return result;
}

int manager_check(const struct config *config, void (*visit)(const struct assembly *assembly, void *context),
                  void *context, struct error *err)
{
    autotls struct tls_files files = {0};
    if (config->remote.listen.text && tls_files_read(&files, config->remote.tls_dir, TLS_SERVER, err) < 0)
        return error_wrap(err, "%s: tls", config->file);
    uv_loop_t loop;
    if (uv_loop_init(&loop) < 0)
        return error_set(err, EMFILE, "cannot make an event loop");
    signal(SIGCHLD, SIG_DFL);
    int result = 0;
    for (size_t i = 0; result == 0 && i < config->pool_count; i++) {
        struct assembly assembly;
        result = check_pool(config, &config->pools[i], &assembly, &loop, err);
        if (result == 0)
            visit(&assembly, context);
        assembly_close(&assembly);
    }
    loop_close(&loop);
    return result;
}
