#include "lib/veth/nft.h"

#include <jansson.h>
#include <linux/netlink.h>
#include <nftables/libnftables.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/base/text.h"

const struct ip_words ip_versions[2] = {{AF_INET, '4', "ip", "ipv4"}, {AF_INET6, '6', "ip6", "ipv6"}};

const struct ip_words *ip_words(int family)
{
    return &ip_versions[family == AF_INET6];
}

void script_add(struct script *script, const char *verb, const char *format, ...)
{
    if (!script->stream && !(script->stream = open_memstream(&script->text, &script->size)))
        abort();
    va_list arguments;
    va_start(arguments, format);
    autofree char *rest = xvformat(format, arguments);
    va_end(arguments);
    if (fprintf(script->stream, "%s inet %s %s\n", verb, script->table, rest) < 0)
        abort(); /* a script with a line missing could open something */
}

void script_clear(struct script *script)
{
    if (script->stream)
        fclose(script->stream);
    free(script->text);
    *script = (struct script){.table = script->table};
}

struct nft_ctx *nft_open(struct error *err)
{
    /* libnftables exits when it cannot make its socket. */
    autoclose int trial = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (trial < 0) {
        error_fill_errno(err, "cannot talk to the kernel's nftables");
        return NULL;
    }
    close_at(&trial);
    struct nft_ctx *nft = nft_ctx_new(NFT_CTX_DEFAULT);
    if (nft && nft_ctx_buffer_output(nft) == 0 && nft_ctx_buffer_error(nft) == 0)
        return nft;
    nft_close(nft);
    error_fill(err, ENOMEM, "cannot start libnftables");
    return NULL;
}

void nft_close(struct nft_ctx *nft)
{
    if (nft)
        nft_ctx_free(nft);
}

int nft_run(struct nft_ctx *nft, struct script *script, struct error *err)
{
    if (!script->stream)
        return 0;
    if (fflush(script->stream) != 0)
        abort();
    int status = nft_run_cmd_from_buffer(nft, script->text);
    const char *complaint = nft_ctx_get_error_buffer(nft);
    nft_ctx_get_output_buffer(nft); /* reading a buffer is what empties it */
    if (status == 0)
        return 0;
    autofree char *first = xstrndup(complaint, strcspn(complaint, "^"));
    return error_set(err, strstr(first, strerror(ENOENT)) ? ENOENT : EIO, "nftables: %.400s", first);
}

static void add_chains(const json_t *items, const char *hook, const char *ours, const char *policy,
                       struct strv *chains)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *family = NULL, *table = NULL, *name = NULL, *type = NULL, *its_hook = NULL,
                   *its_policy = NULL;
        if (json_unpack(json_array_get(items, i), "{s{ss ss ss ss ss ss}}", "chain", "family", &family,
                        "table", &table, "name", &name, "type", &type, "hook", &its_hook, "policy",
                        &its_policy) == 0 &&
            strcmp(type, "filter") == 0 && strcmp(its_hook, hook) == 0 && strcmp(its_policy, policy) == 0 &&
            (text_after(family, "ip") || strcmp(family, "inet") == 0) && !text_after(table, ours))
            strv_addf(chains, "%s %s %s", family, table, name);
    }
}

void nft_find_chains(struct nft_ctx *nft, const char *hook, const char *ours, struct strv *chains)
{
    nft_ctx_output_set_flags(nft, NFT_CTX_OUTPUT_JSON);
    nft_run_cmd_from_buffer(nft, "list chains");
    nft_ctx_output_set_flags(nft, 0);
    nft_ctx_get_error_buffer(nft);
    json_auto_t *listing = json_loads(nft_ctx_get_output_buffer(nft), 0, NULL);
    const json_t *items = json_object_get(listing, "nftables");
    add_chains(items, hook, ours, "drop", chains);
    if (!chains->count)
        add_chains(items, hook, ours, "accept", chains);
}
