/* Allocation that cannot fail, and ownership that ends with the scope. */
#pragma once

#include <dirent.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define NEVER_NULL __attribute__((returns_nonnull))

/* These abort when memory runs out, as libgrpc does. Sizes from outside are capped before they get here. */
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xrealloc(void *pointer, size_t count, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL PRINTF(1, 2) char *xformat(const char *format, ...);
NEVER_NULL PRINTF(1, 0) char *xvformat(const char *format, va_list arguments);

/* Overwrites a string, then frees it. Accepts NULL. */
void free_secret(char *text);

/* These leave errno alone, and accept NULL or a negative descriptor. */
void free_at(void *address_of_pointer);
void close_at(int *fd);
void closedir_at(DIR **dir);

/* `unused`, since clang 14 does not count the clean-up as a use. */
#define autofree __attribute__((cleanup(free_at), unused))
#define autoclose __attribute__((cleanup(close_at)))
#define autodir __attribute__((cleanup(closedir_at)))

/* Move a value out of an auto variable. */
void *take_at(void *address_of_pointer);
int take_fd(int *fd);
#define TAKE(pointer) ((__typeof__(pointer))take_at(&(pointer)))
