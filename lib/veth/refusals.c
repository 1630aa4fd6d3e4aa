/* The packets that the table refuses, as the kernel logs them to a netlink group of ours. */
#include <arpa/inet.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#include "lib/veth/internal.h"
#include "lib/veth/netlink.h"

enum {
    FIRST_GROUP = 0x4000, /* people choose low numbers */
    GROUPS = 0x8000,
    TRIES = 256,
};

static void logged(const struct nlmsghdr *message, void *veth)
{
    if (message->nlmsg_type != (NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_PACKET))
        return;
    const struct nlattr *device = netlink_find(message, sizeof(struct nfgenmsg), NFULA_IFINDEX_INDEV);
    const struct nlattr *packet = netlink_find(message, sizeof(struct nfgenmsg), NFULA_PAYLOAD);
    if (packet)
        veth_refused(veth, ntohl(netlink_u32(device, 0)), mnl_attr_get_payload(packet),
                     mnl_attr_get_payload_len(packet));
}

void refusals_collect(struct veth *veth)
{
    netlink_drain(veth->table.log, logged, veth);
}

static void log_ready(void *veth, uint32_t events)
{
    (void)events;
    refusals_collect(veth);
}

static int bind_group(struct mnl_socket *socket, uint16_t group)
{
    struct request request;
    const struct nfgenmsg header = {.version = NFNETLINK_V0, .res_id = htons(group)};
    const struct nfulnl_msg_config_cmd command = {NFULNL_CFG_CMD_BIND};
    const struct nfulnl_msg_config_mode mode = {.copy_range = htonl(128), .copy_mode = NFULNL_COPY_PACKET};
    struct nlmsghdr *message =
        netlink_begin(&request, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0, &header, sizeof header);
    mnl_attr_put(message, NFULA_CFG_CMD, sizeof command, &command);
    mnl_attr_put(message, NFULA_CFG_MODE, sizeof mode, &mode);
    return netlink_talk(socket, message, NULL, NULL);
}

int refusals_start(struct veth *veth, struct error *err)
{
    struct table *table = &veth->table;
    table->log = netlink_open(NETLINK_NETFILTER, SOCK_NONBLOCK, err);
    if (!table->log)
        return error_result(err);
    netlink_enlarge(table->log);
    int status = -EPERM; /* the group is another's */
    for (unsigned i = 0; i < TRIES && (status == -EPERM || status == -EBUSY); i++) {
        table->log_group = (uint16_t)(FIRST_GROUP + (strtoull(veth->host->owner, NULL, 16) + i) % GROUPS);
        status = bind_group(table->log, table->log_group);
    }
    errno = -status;
    if (status < 0)
        return error_errno(err, "cannot listen to the kernel's packet log (the module nfnetlink_log)");
    table->log_watch =
        veth->host->watch(veth->host, mnl_socket_get_fd(table->log), WARMCELL_READABLE, log_ready, veth);
    if (!table->log_watch)
        return error_set(err, EIO, "cannot watch the kernel's packet log");
    return 0;
}
