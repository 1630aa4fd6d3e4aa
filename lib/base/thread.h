/* Threads that take no signal, so that handlers run only on the threads of the program around us. */
#pragma once

#include <pthread.h>

#include "lib/base/error.h"

/* With `thread` NULL, the new thread is detached. */
int thread_start(pthread_t *thread, void *(*body)(void *), void *argument, struct error *err);
