/* The DNS gate of one pool: warmcell-gate OWNER LOOKUPS_PER_SECOND [RESOLVER]. The owner is there for `ps`.
 * It knows no rule and can open nothing; the policy that started it decides. It ends when that hangs up. */
#include <sys/epoll.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "programs/dns-gate/gate.h"

void tell_policy(const struct gate_message *message)
{
    while (send(STDIN_FILENO, message, sizeof *message, MSG_NOSIGNAL) < 0)
        if (errno != EINTR)
            _exit(0);
}

static void policy_spoke(struct source *source)
{
    struct gate_message message;
    int sockets[2];
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof sockets)];
    } control = {0};
    struct msghdr envelope = {.msg_iov = &(struct iovec){&message, sizeof message},
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof control};
    if (recvmsg(source->fd, &envelope, 0) != sizeof message)
        _exit(0);
    if (message.type == GATE_ANSWER) {
        query_judged(&message);
    } else if (message.type == GATE_REMOVE) {
        client_remove(message.link);
    } else if (message.type == GATE_ADD && control.header.cmsg_len == CMSG_LEN(sizeof sockets)) {
        memcpy(sockets, CMSG_DATA(&control.header), sizeof sockets);
        client_add(message.link, message.has_ipv6, sockets[0], sockets[1]);
    } else {
        log_error("DNS gate: it has run out of descriptors");
        _exit(EXIT_FAILURE);
    }
}

static int prepare(int argc, char **argv, struct error *err)
{
    unsigned rate = 0;
    if (argc < 3 || argc > 4 || !decimal_parse(argv[2], strlen(argv[2]), SECOND, &rate) || !rate)
        return error_set(err, EINVAL, "a network policy starts this program; try `warmcell run --allow`");
    clients_set_rate(rate);
    return upstream_configure(argv[3], err) < 0 || events_open(err) < 0 ? error_result(err) : confine(err);
}

int main(int argc, char **argv)
{
    static struct source policy = {.fd = STDIN_FILENO, .ready = policy_spoke};
    struct error err;
    if (prepare(argc, argv, &err) < 0) {
        log_error("DNS gate: %s", err.text);
        _exit(EXIT_FAILURE);
    }
    tell_policy(&(struct gate_message){.type = GATE_READY});
    source_await(&policy, EPOLLIN);
    events_run();
}
