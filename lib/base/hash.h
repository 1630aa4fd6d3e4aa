/* FNV-1a, to tell apart things that no adversary has chosen. Stored names depend on its values. */
#pragma once

#include <stdint.h>
#include <string.h>

#define HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* With its end, so that "ab", "c" is not "a", "bc". */
static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, strlen(text) + 1);
}

/* For hashes that are summed, where a small change in one must not cancel that in another. */
static inline uint64_t hash_mix(uint64_t hash)
{
    return hash_bytes(HASH_START, &hash, sizeof hash);
}
