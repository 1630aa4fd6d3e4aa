/* What a policy and its DNS gate say to each other, over a SEQPACKET socket that is the gate's stdin. */
#pragma once

#include "lib/rules/address.h"

enum {
    GATE_MOST_ADDRESSES = 32,
    GATE_LONGEST_TTL = 3600,
};

enum gate_type {
    /* From the gate. */
    GATE_READY = 1,
    /* May this link look `name` up? With addresses: it resolves to these for `ttl` seconds; open them. */
    GATE_REQUEST,

    /* From the policy. */
    GATE_ADD, /* with the link's UDP socket and its TCP listener */
    GATE_REMOVE,
    GATE_ANSWER, /* the request, with its verdict, and with only the addresses that are open now */
};

enum gate_verdict {
    GATE_FAILED,
    GATE_DENIED,
    GATE_ALLOWED,
};

struct gate_message {
    uint32_t type;
    uint32_t link; /* its interface index */
    uint64_t ticket;
    uint32_t has_ipv6;
    uint32_t verdict;
    uint32_t ttl;
    uint32_t count;
    char name[256];
    struct address addresses[GATE_MOST_ADDRESSES];
};
