/* What subcommands print: tables for people, and JSON for programs. */
#pragma once

#include <jansson.h>

#include "lib/base/strv.h"

/* `cells` is row after row, the heading first. */
void print_table(const struct strv *cells, size_t columns);
/* Takes the document. */
void print_json(json_t *document);

/* JSON text from any bytes; null for NULL or "". */
json_t *json_text(const char *text);
/* The same, but only what is not UTF-8 is changed, to U+FFFD. */
json_t *json_bytes(const char *data, size_t length);
json_t *json_texts(const char *const *texts, size_t count);
/* RFC 3339; null for 0. */
json_t *json_time(int64_t utc);
