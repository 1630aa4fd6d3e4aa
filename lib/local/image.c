#include "lib/local/image.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/path.h"
#include "lib/base/places.h"
#include "lib/image/sweep.h"

static bool has_sandboxes(const struct warmcell_host *host)
{
    autostrv struct strv names = {0};
    if (host->state_dir)
        list_folder(AT_FDCWD, host->state_dir, &names);
    for (size_t i = 0; i < names.count; i++)
        if (is_sandbox_id(names.items[i]))
            return true;
    return false;
}

int image_check(const struct warmcell_host *host, const char *name, struct error *err)
{
    autofree char *path = place_image_folder();
    autostore struct image_store store = IMAGE_STORE(path);
    autofree char *content = image_store_find(&store, name, err);
    return content || has_sandboxes(host) ? 0 : error_result(err);
}

int image_acquire(struct layout *layout, const char *id, const char *folder, struct error *err)
{
    if (!layout->image)
        return 0;
    autofree char *path = place_image_folder();
    autostore struct image_store store = IMAGE_STORE(path);
    autofree char *content = image_store_find(&store, layout->image, err);
    autostrv struct strv env = {0};
    if (!content || image_read_env(content, &env, err) < 0 || make_folders(folder, 0700, err) < 0 ||
        image_pin(&store, content, id, folder, err) < 0)
        return error_result(err);
    autofree char *rootfs = path_join(content, IMAGE_ROOTFS);
    layout_show_image(layout, rootfs, &env);
    return 0;
}

void image_release(const struct warmcell_host *host, const char *id)
{
    autofree char *path = place_image_folder();
    struct error err;
    if (image_unpin(path, id) && image_sweep(path, &err) < 0)
        host->log(host, WARMCELL_LOG_WARNING, err.text);
}
