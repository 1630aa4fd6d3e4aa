/* An image that containerd holds. */
#pragma once

#include "lib/base/strv.h"
#include "plugins/allocators/kata/containerd.h"

struct image {
    char *name;     /* containerd's, which may be longer than the config's */
    char *snapshot; /* of its top layer */
    struct strv env;
};

/* It blocks. Clear the image after a failure too. */
int image_find(struct image *image, struct rpc_client *client, const char *name, struct error *err);
void image_clear(struct image *image);
