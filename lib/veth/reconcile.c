/* What a pool has on the host that no member of this manager's stands for: at the start, and at the end. */
#include <fcntl.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/text.h"

#include "lib/plugin/report.h"
#include "lib/veth/internal.h"

/* One with a suffix was being written afresh. */
static bool is_stray_journal(const struct veth *veth, const char *name)
{
    autofree char *id = xstrndup(name, strcspn(name, "."));
    return is_sandbox_id(id) && !member_find(veth, name);
}

static int remove_strays(struct veth *veth, struct error *err)
{
    struct if_nameindex *links = if_nameindex();
    if (!links)
        return error_errno(err, "cannot list the host's links");
    int result = 0;
    for (const struct if_nameindex *at = links; result == 0 && at->if_name; at++)
        if (text_after(at->if_name, veth->plan.link_prefix) && !member_at(veth, at->if_index))
            result = wire_remove(at->if_name, err);
    if_freenameindex(links);

    autostrv struct strv names = {0};
    list_folder(AT_FDCWD, veth->host->state_dir, &names);
    for (size_t i = 0; i < names.count; i++)
        if (is_stray_journal(veth, names.items[i]))
            journal_remove(veth, names.items[i]);
    return result;
}

static bool is_unowned(const void *context, const struct address *address)
{
    const struct veth *veth = context;
    struct prefix subnet6 = subnet_twin(veth->plan.subnet);
    struct address four =
        prefix_has(&subnet6, address) ? address_make(AF_INET, address->bytes + 12) : *address;
    if (!prefix_has(&veth->plan.subnet, &four) || address_equal(&four, &veth->plan.gateway))
        return false;
    return !wire_has(&four);
}

/* One that can never be taken back is a stray, so it loses its link. Any other failure is tried again. */
static int take_back(struct veth *veth, const char *id, struct error *err)
{
    if (member_find(veth, id))
        return 0;
    struct member *member = journal_read(veth, id, err);
    if (member && member_adopt(member, err) == 0)
        return 0;
    if (member)
        member_free(member);
    if (err->code != ENODEV && err->code != E2BIG)
        return error_wrap(err, "cannot take back the network of sandbox %s", id);
    veth->host->lost(veth->host, id, WARMCELL_LOST_DIED, err->text);
    return 0;
}

/* The new table replaces the old one in one transaction, so the sandboxes that are kept notice nothing. */
static int reconcile(struct veth *veth, const char *const *keep, struct error *err)
{
    for (; *keep; keep++)
        if (take_back(veth, *keep, err) < 0)
            return error_result(err);
    if (remove_strays(veth, err) < 0 || table_install(veth, err) < 0 ||
        conntrack_forget(veth->conntrack, is_unowned, veth, err) < 0)
        return error_result(err);
    monitor_reopen(veth);
    return 0;
}

int32_t veth_reconcile(void *self, warmcell_op op, const char *const *keep)
{
    const struct warmcell_host *host = ((struct veth *)self)->host;
    if (!((struct veth *)self)->gate)
        return -EINVAL; /* it has not started */
    struct error err = {0};
    int result = reconcile(self, keep, &err);
    host->finished(host, op, result, err.text, NULL);
    return 0;
}

static int remove_table(struct veth *veth, struct error *err)
{
    if (!veth->table.nft && !(veth->table.nft = nft_open(err)))
        return error_result(err);
    autoscript struct script script = {.table = veth->table.name};
    script_add(&script, "delete table", "%s", "");
    int result = nft_run(veth->table.nft, &script, err);
    return result == -ENOENT ? 0 : result;
}

/* The links go first, so that none is left without its guard. */
int32_t veth_retire(void *self, struct warmcell_message *failure)
{
    struct veth *veth = self;
    struct filter *filter = veth->filter;
    struct error err;
    if (veth->lacks_privileges)
        return 0;
    while (!LIST_EMPTY(&veth->members))
        member_free(LIST_FIRST(&veth->members));
    if (remove_strays(veth, &err) < 0 || host_check_clean_up(veth, &err) < 0 ||
        remove_table(veth, &err) < 0 || (filter->retire && filter->retire(filter, &err) < 0) ||
        subnet_release(veth, &err) < 0)
        return report_failure(failure, &err);
    return 0;
}
