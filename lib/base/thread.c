#include "lib/base/thread.h"

#include <signal.h>

int thread_start(pthread_t *thread, void *(*body)(void *), void *argument, struct error *err)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t started;
    int code = pthread_create(&started, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code) {
        errno = code;
        return error_errno(err, "cannot start a thread");
    }

    if (thread)
        *thread = started;
    else
        pthread_detach(started);
    return 0;
}
