#include "lib/base/random.h"

#include <stdlib.h>
#include <string.h>

static const char hex_digits[] = "0123456789abcdef";

void random_bytes(void *buffer, size_t size)
{
    arc4random_buf(buffer, size);
}

void random_hex(char *text, size_t length)
{
    random_bytes(text, length);
    for (size_t i = 0; i < length; i++)
        text[i] = hex_digits[text[i] & 15];
    text[length] = '\0';
}

bool is_sandbox_id(const char *text)
{
    return strlen(text) == SANDBOX_ID_LENGTH && strspn(text, hex_digits) == SANDBOX_ID_LENGTH;
}
