/* Unpredictable values from the kernel. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Ids have one length because runsc matches them by prefix. */
enum {
    SANDBOX_ID_LENGTH = 16
};

void random_bytes(void *buffer, size_t size);
/* Writes `length` lower-case hex digits and a NUL. */
void random_hex(char *text, size_t length);
bool is_sandbox_id(const char *text);
