/* Hands work from any thread to an event loop, which watches `fd` and then calls mailbox_deliver(). */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "lib/base/error.h"

struct letter {
    void (*deliver)(struct letter *letter); /* may free the letter, or post it again */
    STAILQ_ENTRY(letter) link;
};

struct mailbox {
    int fd;
    pthread_mutex_t lock;
    STAILQ_HEAD(letters, letter) letters;
};

int mailbox_open(struct mailbox *box, struct error *err);
void mailbox_close(struct mailbox *box);
void mailbox_post(struct mailbox *box, struct letter *letter);
/* Delivers, in order, what was posted before the call. */
void mailbox_deliver(struct mailbox *box);
