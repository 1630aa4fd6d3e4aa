#include "lib/base/strv.h"

#include <string.h>

static void adopt(struct strv *list, char *text)
{
    if (list->count + 2 > list->capacity) {
        list->capacity = list->capacity * 2 + 8;
        list->items = xrealloc(list->items, list->capacity, sizeof *list->items);
    }
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strv_add(struct strv *list, const char *text)
{
    adopt(list, xstrdup(text));
}

void strv_addf(struct strv *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    adopt(list, xvformat(format, arguments));
    va_end(arguments);
}

void strv_extend(struct strv *list, const char *const *texts)
{
    for (; texts && *texts; texts++)
        strv_add(list, *texts);
}

static char **find_pair(const struct strv *list, const char *key, size_t length)
{
    for (size_t i = 0; i < list->count; i++)
        if (strncmp(list->items[i], key, length) == 0 && list->items[i][length] == '=')
            return &list->items[i];
    return NULL;
}

void strv_set_pair(struct strv *list, const char *pair)
{
    char **slot = find_pair(list, pair, strcspn(pair, "="));
    if (!slot) {
        strv_add(list, pair);
        return;
    }
    free(*slot);
    *slot = xstrdup(pair);
}

const char *strv_get_pair(const struct strv *list, const char *key)
{
    char **slot = find_pair(list, key, strlen(key));
    return slot ? *slot + strlen(key) + 1 : NULL;
}

bool strv_contains(const struct strv *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

static int compare(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void strv_sort(struct strv *list)
{
    if (list->count > 1)
        qsort(list->items, list->count, sizeof *list->items, compare);
}

const char *const *strv_items(const struct strv *list)
{
    static const char *const none[] = {NULL};
    return list->items ? (const char *const *)list->items : none;
}

void strv_clear(struct strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){0};
}

size_t list_length(const char *const *texts)
{
    size_t count = 0;
    while (texts && texts[count])
        count++;
    return count;
}
