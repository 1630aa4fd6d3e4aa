/* Random numbers as a function of a seed and a purpose, so that no use of them disturbs another. */
#pragma once

#include <stdint.h>
#include <string.h>

enum purpose {
    FOR_CLAIMS = 1,
    FOR_BURSTS,
    FOR_STARTS,
    FOR_FIRST_STOCK,
    FOR_THE_PLUGIN,
};

struct chance {
    uint64_t state;
};

/* SplitMix64. */
static inline uint64_t chance_bits(struct chance *chance)
{
    uint64_t bits = chance->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

static inline struct chance chance_for(uint64_t seed, enum purpose purpose)
{
    struct chance chance = {seed};
    chance.state = chance_bits(&chance) + purpose;
    return (struct chance){chance_bits(&chance)};
}

static inline void chance_fill(struct chance *chance, void *buffer, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t bits = chance_bits(chance);
        memcpy((char *)buffer + at, &bits, size - at < sizeof bits ? size - at : sizeof bits);
    }
}

/* From 0 to `count` - 1. */
static inline uint64_t chance_below(struct chance *chance, uint64_t count)
{
    return (uint64_t)(((unsigned __int128)chance_bits(chance) * count) >> 64);
}

/* Above 0, and at most 1. */
static inline double chance_share(struct chance *chance)
{
    return (double)((chance_bits(chance) >> 11) + 1) * 0x1p-53;
}
