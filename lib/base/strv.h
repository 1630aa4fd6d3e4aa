/* A growing, NULL-terminated list of strings that it owns. All zero is an empty list. */
#pragma once

#include <stdbool.h>

#include "lib/base/memory.h"

struct strv {
    char **items; /* NULL until something is added; see strv_items() */
    size_t count;
    size_t capacity;
};

void strv_add(struct strv *list, const char *text);
PRINTF(2, 3) void strv_addf(struct strv *list, const char *format, ...);
/* `texts` ends with NULL, or is NULL. */
void strv_extend(struct strv *list, const char *const *texts);
size_t list_length(const char *const *texts);
#define STRV_ADD(list, ...) strv_extend(list, (const char *const[]){__VA_ARGS__, NULL})

/* Adds a KEY=VALUE pair, in place of one with the same key if there is one. */
void strv_set_pair(struct strv *list, const char *pair);
/* The value of a key among KEY=VALUE pairs, or NULL. */
const char *strv_get_pair(const struct strv *list, const char *key);

bool strv_contains(const struct strv *list, const char *text);
void strv_sort(struct strv *list);
NEVER_NULL const char *const *strv_items(const struct strv *list);
void strv_clear(struct strv *list);

#define autostrv __attribute__((cleanup(strv_clear)))
