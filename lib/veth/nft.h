/* Transactions through libnftables. A script holds only our own words, and numbers and addresses that we have
 * formatted: no text of a user's or of a sandbox's ever gets into one. */
#pragma once

#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"

struct nft_ctx;

struct script {
    const char *table; /* of the family inet */
    FILE *stream;
    char *text;
    size_t size;
};

/* Adds "VERB inet TABLE REST", such as "add rule", "input accept". */
PRINTF(3, 4) void script_add(struct script *script, const char *verb, const char *format, ...);
void script_clear(struct script *script);
#define autoscript __attribute__((cleanup(script_clear)))

/* The words for one version of IP. Our sets for it end in its digit. */
struct ip_words {
    int family;
    char digit;
    const char *ip;   /* "ip" or "ip6" */
    const char *name; /* "ipv4" or "ipv6" */
};

extern const struct ip_words ip_versions[2];
const struct ip_words *ip_words(int family);

struct nft_ctx *nft_open(struct error *err);
/* Accepts NULL. */
void nft_close(struct nft_ctx *nft);
/* All of it happens, or none. */
int nft_run(struct nft_ctx *nft, struct script *script, struct error *err);
/* Adds "FAMILY TABLE CHAIN" for each filter chain on this hook whose table's name does not start with `ours`,
 * and that drops by default; if there is none, for those that do not. */
void nft_find_chains(struct nft_ctx *nft, const char *hook, const char *ours, struct strv *chains);
