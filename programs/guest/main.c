/* The guest alone, as the first process of a sandbox whose shim is on the host. */
#include "lib/base/log.h"
#include "programs/guest/boot/container.h"
#include "programs/guest/start.h"

int main(int argc, char **argv)
{
    static struct settings settings;
    struct error err;
    (void)argc;
    int result = settings_parse(&settings, argv, &err);
    if (result == 0 && settings.install_path)
        result = container_install(settings.install_path, &err);
    else if (result == 0 && (settings.socket_dir || settings.port || settings.prepared_etc))
        result =
            error_set(&err, EINVAL, "these arguments are for " SHIM_PROGRAM ", which starts this program");
    else if (result == 0)
        guest_start(&settings);
    if (result < 0)
        log_error("guest: %s", err.text);
    return result < 0;
}
