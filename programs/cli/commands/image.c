#include <stdio.h>

#include "lib/base/path.h"
#include "lib/base/places.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/image/sweep.h"
#include "programs/cli/command.h"
#include "programs/cli/image/add.h"
#include "programs/cli/output.h"

struct request {
    const char *store;
    const char *name;
    const char *source;
    bool insecure;
    bool json;
};

/* An image whose notes are damaged is listed all the same, so that it can be removed. */
static json_t *describe(struct image_store *store, const char *name)
{
    struct error ignored;
    autofree char *content = image_store_find(store, name, &ignored);
    autofree char *path = content ? path_join(content, IMAGE_ABOUT) : NULL;
    json_auto_t *about = path ? json_load_file(path, 0, NULL) : NULL;
    autostrv struct strv env = {0};
    if (content)
        image_read_env(content, &env, &ignored);
    json_t *image =
        json_pack("{so sn sn sn sn sn so}", "name", json_text(name), "source", "digest", "platform",
                  "size_bytes", "added_at", "env", json_texts(strv_items(&env), env.count));
    json_object_update_existing(image, about);
    return image;
}

static const char *cell(const json_t *image, const char *key)
{
    const char *text = json_string_value(json_object_get(image, key));
    return text ? text : "-";
}

static void print_images(const json_t *images)
{
    autostrv struct strv cells = {0};
    STRV_ADD(&cells, "NAME", "DIGEST", "SIZE", "ADDED", "SOURCE");
    size_t columns = cells.count;
    for (size_t i = 0; i < json_array_size(images); i++) {
        const json_t *image = json_array_get(images, i);
        strv_add(&cells, cell(image, "name"));
        strv_addf(&cells, "%.19s", cell(image, "digest"));
        strv_addf(&cells, "%.1fM", json_number_value(json_object_get(image, "size_bytes")) / MIB);
        STRV_ADD(&cells, cell(image, "added_at"), cell(image, "source"));
    }
    print_table(&cells, columns);
}

static int list_images(const struct request *request, struct error *err)
{
    autostore struct image_store store = IMAGE_STORE(request->store);
    autostrv struct strv names = {0};
    if (image_store_open(&store, false, err) < 0 ? err->code != ENOENT
                                                 : image_store_names(&store, &names, err) < 0)
        return error_result(err);
    json_auto_t *images = json_array();
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(images, describe(&store, names.items[i]));
    image_store_close(&store); /* a slow reader must not hold up the start of sandboxes */
    if (request->json)
        print_json(json_pack("{so sO}", "store", json_text(request->store), "images", images));
    else
        print_images(images);
    return 0;
}

static int add_image(const struct request *request, struct error *err)
{
    __attribute__((cleanup(source_clear))) struct source source = {0};
    if (image_check_name(request->name, err) < 0 || source_parse(&source, request->source, err) < 0)
        return error_result(err);
    if (image_add(request->store, request->name, &source, request->insecure, err) < 0)
        return error_wrap(err, "cannot add %s", request->source);

    autostore struct image_store store = IMAGE_STORE(request->store);
    json_auto_t *image = describe(&store, request->name);
    image_store_close(&store);
    if (request->json)
        print_json(json_incref(image));
    else
        printf("added %s (%s)\n", request->name, cell(image, "digest"));
    return 0;
}

static int remove_image(const struct request *request, struct error *err)
{
    autostore struct image_store store = IMAGE_STORE(request->store);
    if (image_check_name(request->name, err) < 0)
        return error_result(err);
    int result = image_store_open(&store, false, err) < 0 ? error_result(err)
                                                          : image_store_unname(&store, request->name, err);
    image_store_close(&store);
    if (result == -ENOENT)
        return error_set(err, ENOENT, "there is no image \"%s\" in %s; `warmcell image ls` shows them",
                         request->name, request->store);
    return result < 0 ? result : image_sweep(request->store, err);
}

static const struct action {
    const char *name;
    const char *also;
    int words;
    const char *takes;
    int (*run)(const struct request *request, struct error *err);
} actions[] = {
    {"add", "add", 2, "NAME and SOURCE", add_image},
    {"ls", "list", 0, "no argument", list_images},
    {"rm", "remove", 1, "one NAME", remove_image},
};

static const struct action *find_action(const struct command *self, const char *name)
{
    for (const struct action *action = actions; action < actions + ARRAY_SIZE(actions); action++)
        if (strcmp(name, action->name) == 0 || strcmp(name, action->also) == 0)
            return action;
    command_misused(self, "\"%s\" is not add, ls or rm", name);
}

static int image_main(const struct command *self, char **argv)
{
    autofree char *store = place_image_folder();
    struct request request = {.store = store};
    const struct flag flags[] = {
        {"--insecure", NULL, "add: accept plain HTTP, or any certificate, from the registry",
         .toggle = &request.insecure},
        FLAG_JSON(&request.json),
        {0},
    };
    struct words words = command_parse(self, argv, flags);
    const struct action *action = find_action(self, words.word[0]);
    if (!words.word[action->words] || words.word[action->words + 1])
        command_misused(self, "%s takes %s", action->name, action->takes);
    request.name = words.word[1];
    request.source = words.word[2];

    struct error err;
    if (action->run(&request, &err) == 0)
        return 0;
    int status = command_failed(self, err.text);
    return err.code == EINVAL ? EXIT_USAGE : status;
}

const struct command command_image = {
    .name = "image",
    .summary = "Add, list and remove the images that sandbox.image can name",
    .usage = "(add NAME SOURCE [--insecure] | ls | rm NAME) [--json]",
    .details = "SOURCE is an OCI layout as DIR[:TAG], an archive of one or of `docker save`, or an image in "
               "a registry.\n"
               "Adding needs skopeo and umoci, and no manager. " IMAGES_VARIABLE " moves the store.",
    .example = "warmcell image add debian debian:12",
    .least_words = 1,
    .most_words = 3,
    .main = image_main,
};
