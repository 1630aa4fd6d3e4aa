#include "lib/kube/document.h"

#include <yaml.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

enum {
    DEEPEST = 32,
    MOST_NODES = 1000000, /* aliases can make a small file stand for a huge one */
};

json_t *json_down(const json_t *value, const char *const *keys)
{
    for (; *keys; keys++)
        value = json_object_get(value, *keys);
    return (json_t *)value;
}

const char *json_string_or_empty(const json_t *value)
{
    const char *text = json_string_value(value);
    return text ? text : "";
}

int json_set_pair(json_t *object, const char *pair, struct error *err)
{
    size_t length = strcspn(pair, "=");
    if (!text_is_pair(pair) || json_object_setn_new(object, pair, length, json_string(pair + length + 1)) < 0)
        return error_set(err, EINVAL, "\"%s\" is not KEY=VALUE", pair);
    return 0;
}

bool is_dns_label(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return length && length <= 63 && !text[length] && text[0] != '-' && text[length - 1] != '-';
}

json_t *owned_by(const char *kind, const json_t *owner)
{
    return json_pack("[{ss ss ss ss}]", "apiVersion", "v1", "kind", kind, "name",
                     DIG_TEXT(owner, "metadata", "name"), "uid", DIG_TEXT(owner, "metadata", "uid"));
}

static json_t *convert_scalar(const yaml_node_t *node)
{
    const char *text = (const char *)node->data.scalar.value;
    bool is_null = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                   (!text[0] || strcmp(text, "null") == 0 || strcmp(text, "~") == 0);
    return is_null ? json_null() : json_string(text);
}

static json_t *convert(yaml_document_t *document, int index, unsigned depth, size_t *budget)
{
    const yaml_node_t *node = yaml_document_get_node(document, index);
    if (!node || depth > DEEPEST || !*budget)
        return NULL;
    --*budget;
    if (node->type == YAML_SCALAR_NODE)
        return convert_scalar(node);
    if (node->type == YAML_SEQUENCE_NODE) {
        json_auto_t *list = json_array();
        for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
            if (json_array_append_new(list, convert(document, *item, depth + 1, budget)) < 0)
                return NULL;
        return json_incref(list);
    }
    json_auto_t *object = json_object();
    for (const yaml_node_pair_t *at = node->data.mapping.pairs.start; at < node->data.mapping.pairs.top;
         at++) {
        json_auto_t *key = convert(document, at->key, depth + 1, budget);
        if (json_object_set_new(object, json_string_value(key),
                                convert(document, at->value, depth + 1, budget)) < 0)
            return NULL;
    }
    return json_incref(object);
}

json_t *yaml_read(const char *path, struct error *err)
{
    size_t size = 0;
    autofree char *text = read_file(path, 16 * MIB, &size);
    yaml_parser_t parser;
    if (!text || !yaml_parser_initialize(&parser)) {
        error_fill_errno(err, "cannot read %s", path);
        return NULL;
    }
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    yaml_document_t document;
    json_t *result = NULL;
    if (yaml_parser_load(&parser, &document)) {
        result = yaml_document_get_root_node(&document) ? convert(&document, 1, 0, &(size_t){MOST_NODES})
                                                        : json_object();
        if (!result)
            error_fill(err, EINVAL, "%s is nested too deeply, or has a key that is not text", path);
        yaml_document_delete(&document);
    } else {
        error_fill(err, EINVAL, "%s:%zu: %s", path, parser.problem_mark.line + 1,
                   parser.problem ? parser.problem : "it is not YAML");
    }
    yaml_parser_delete(&parser);
    return result;
}
