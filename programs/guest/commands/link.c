#include "programs/guest/commands/link.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(JOB_DESCRIPTORS * sizeof(int))];
};

int link_send(int socket, const void *message, size_t size, const int *descriptors, size_t count)
{
    union control control = {.space = {0}};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), descriptors, count * sizeof(int));
    const struct msghdr envelope = {.msg_iov = &(struct iovec){(void *)message, size},
                                    .msg_iovlen = 1,
                                    .msg_control = &control,
                                    .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    return sendmsg(socket, &envelope, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -1 : 0;
}

ssize_t link_receive(int socket, void *message, size_t size, int *descriptors)
{
    union control control;
    struct msghdr envelope = {.msg_iov = &(struct iovec){message, size},
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof control};
    ssize_t length = 0;
    do
        length = recvmsg(socket, &envelope, MSG_CMSG_CLOEXEC);
    while (length < 0 && errno == EINTR);

    for (int i = 0; i < JOB_DESCRIPTORS; i++)
        descriptors[i] = -1;
    const struct cmsghdr *header = length > 0 ? CMSG_FIRSTHDR(&envelope) : NULL;
    if (header && header->cmsg_type == SCM_RIGHTS)
        memcpy(descriptors, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    return length;
}
