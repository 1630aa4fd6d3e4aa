#include "lib/rpc_server/headers.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

int64_t header_number(const uint8_t *value, size_t length)
{
    int64_t number = 0;
    for (size_t i = 0; i < length; i++) {
        if (length > 18 || value[i] < '0' || value[i] > '9')
            return 0;
        number = number * 10 + (value[i] - '0');
    }
    return number;
}

uint64_t header_timeout_ms(const uint8_t *value, size_t length)
{
    static const struct {
        uint8_t letter;
        uint64_t times, per;
    } units[] = {{'H', 3600000, 1}, {'M', 60000, 1}, {'S', 1000, 1},
                 {'m', 1, 1},       {'u', 1, 1000},  {'n', 1, 1000000}};
    for (size_t i = 0; length >= 2 && length <= 9 && i < ARRAY_SIZE(units); i++)
        if (units[i].letter == value[length - 1])
            return ((uint64_t)header_number(value, length - 1) * units[i].times + units[i].per - 1) /
                   units[i].per;
    return 0;
}

char *header_message(const char *text)
{
    char *encoded = xcalloc(3 * strlen(text) + 1, 1);
    char *end = encoded;
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        bool is_inner_space = *at == ' ' && end > encoded && at[1]; /* HTTP/2 forbids one at either end */
        end += sprintf(end, is_inner_space || (*at > ' ' && *at <= '~' && *at != '%') ? "%c" : "%%%02X", *at);
    }
    return encoded;
}

char *header_details(enum rpc_code code, const char *reason, const char *text)
{
    size_t size = 0;
    autofree uint8_t *details = rpc_details_pack(code, reason, text, &size);
    char *encoded = xmalloc((size + 2) / 3 * 4 + 1);
    EVP_EncodeBlock((unsigned char *)encoded, details, (int)size);
    return encoded;
}
