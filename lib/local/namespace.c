#include "lib/local/namespace.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/stat.h>

#include "lib/rules/address.h"

static bool is_foreign(const struct ifaddrs *entry, const struct strv *addresses)
{
    int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((entry->ifa_flags & IFF_LOOPBACK) || (family != AF_INET && family != AF_INET6))
        return false;
    const struct sockaddr_in *four = (const void *)entry->ifa_addr;
    const struct sockaddr_in6 *six = (const void *)entry->ifa_addr;
    if (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&six->sin6_addr))
        return false;
    struct address found =
        address_make(family, family == AF_INET ? (void *)&four->sin_addr : (void *)&six->sin6_addr);
    struct prefix own;
    for (size_t i = 0; i < addresses->count; i++)
        if (prefix_parse(addresses->items[i], &own) && address_equal(&own.address, &found))
            return false;
    return true;
}

int namespace_enter(const char *path, const struct strv *addresses, struct error *err)
{
    struct stat ours;
    struct stat theirs;
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &theirs) < 0 || stat("/proc/thread-self/ns/net", &ours) < 0)
        return error_errno(err, "cannot open the network namespace %s", path);
    if (ours.st_ino == theirs.st_ino)
        return error_set(err, EINVAL, "the policy gave the manager's own network namespace");
    struct ifaddrs *entries = NULL;
    if (setns(fd, CLONE_NEWNET) < 0 || getifaddrs(&entries) < 0)
        return error_errno(err, "cannot enter the network namespace %s", path);

    bool foreign = false;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        foreign |= is_foreign(entry, addresses);
    freeifaddrs(entries);
    return foreign ? error_set(err, EINVAL, "the network namespace %s is not the sandbox's alone", path) : 0;
}
