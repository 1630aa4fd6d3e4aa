/* Messages with descriptors, between the guest's own processes. */
#pragma once

#include <sys/types.h>

#include "programs/guest/commands/job.h"

/* Neither blocks on sending. Both return -1 with errno. */
int link_send(int socket, const void *message, size_t size, const int *descriptors, size_t count);
/* Fills `descriptors` with JOB_DESCRIPTORS entries, -1 for those not sent. Returns 0 at the end. */
ssize_t link_receive(int socket, void *message, size_t size, int *descriptors);
