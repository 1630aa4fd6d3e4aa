#include "lib/base/mailbox.h"

#include <sys/eventfd.h>

int mailbox_open(struct mailbox *box, struct error *err)
{
    pthread_mutex_init(&box->lock, NULL);
    STAILQ_INIT(&box->letters);
    box->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return box->fd < 0 ? error_errno(err, "cannot make an eventfd") : 0;
}

void mailbox_close(struct mailbox *box)
{
    /* A poster may still hold the lock after its letter was seen. */
    pthread_mutex_lock(&box->lock);
    close_at(&box->fd);
    pthread_mutex_unlock(&box->lock);
    pthread_mutex_destroy(&box->lock);
}

void mailbox_post(struct mailbox *box, struct letter *letter)
{
    pthread_mutex_lock(&box->lock);
    int fd = STAILQ_EMPTY(&box->letters) ? box->fd : -1;
    STAILQ_INSERT_TAIL(&box->letters, letter, link);
    if (fd >= 0)
        eventfd_write(fd, 1);
    pthread_mutex_unlock(&box->lock);
}

void mailbox_deliver(struct mailbox *box)
{
    eventfd_t ignored = 0;
    eventfd_read(box->fd, &ignored);

    struct letters batch = STAILQ_HEAD_INITIALIZER(batch);
    pthread_mutex_lock(&box->lock);
    STAILQ_CONCAT(&batch, &box->letters);
    pthread_mutex_unlock(&box->lock);

    while (!STAILQ_EMPTY(&batch)) {
        struct letter *letter = STAILQ_FIRST(&batch);
        STAILQ_REMOVE_HEAD(&batch, link);
        letter->deliver(letter);
    }
}
