/* The folder of unpacked images, which `warmcell image` fills and the local allocators read. Only its owner
 * can enter it. Format 1:
 *
 *   format                "1"
 *   names/NAME            a symlink whose text is an ID
 *   content/ID/rootfs/    the files; they never change once the ID has a name
 *   content/ID/env        the image's variables, each ending with a NUL
 *   content/ID/about      JSON, for `image ls`
 *   pins/SANDBOX          a symlink whose text says which ID that sandbox runs from; see image_sweep.h
 *
 * Content lives while it has a name or a pin, or while a process holds a lock on its folder. Every call may
 * block. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/random.h"
#include "lib/base/strv.h"

#define IMAGE_ROOTFS "rootfs"
#define IMAGE_ENV "env"
#define IMAGE_ABOUT "about"

enum {
    IMAGE_ENV_LIMIT = 256 << 10
};

/* A store that is open is locked, so hold it briefly. */
struct image_store {
    const char *path;
    int fd;
};

#define IMAGE_STORE(folder) ((struct image_store){.path = (folder), .fd = -1})
#define autostore __attribute__((cleanup(image_store_close)))

/* ENOENT when there is none, and `create` is false. */
int image_store_open(struct image_store *store, bool create, struct error *err);
void image_store_close(struct image_store *store);

int image_check_name(const char *name, struct error *err);
/* Adds the sorted names to the list. */
int image_store_names(const struct image_store *store, struct strv *names, struct error *err);
/* Opens the store, and returns the folder of the content that has this name. ENOENT when none has. */
char *image_store_find(struct image_store *store, const char *name, struct error *err);
int image_read_env(const char *content, struct strv *env, struct error *err);

/* Makes an empty folder for content, and returns a lock that keeps it. */
int image_store_begin(const struct image_store *store, char **content, struct error *err);
/* Gives `content` the name in one step, in place of whatever had it. */
int image_store_name(const struct image_store *store, const char *name, const char *content,
                     struct error *err);
int image_store_unname(const struct image_store *store, const char *name, struct error *err);
