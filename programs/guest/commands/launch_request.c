#include "programs/guest/commands/launch_request.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int job_memory(const void *data, size_t size)
{
    autoclose int fd = memfd_create("job", MFD_CLOEXEC);
    /* gVisor lets any process open it through /proc, if its mode does. */
    return fd < 0 || fchmod(fd, 0) < 0 || (size && pwrite(fd, data, size, 0) != (ssize_t)size) ? -1
                                                                                               : take_fd(&fd);
}

char *launch_request_pack(const struct launch_request *request, struct job *job)
{
    const char *const heads[] = {request->directory, request->fallback ? request->fallback : "",
                                 request->program, NULL};
    const char *const *lists[] = {heads, strv_items(request->argv), strv_items(request->env)};
    size_t size = 0;
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        for (const char *const *text = lists[i]; *text; text++)
            size += strlen(*text) + 1;

    char *strings = xmalloc(size);
    char *end = strings;
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        for (const char *const *text = lists[i]; *text; text++)
            end = stpcpy(end, *text) + 1;
    *job = (struct job){.size = (uint32_t)size,
                        .argc = (uint32_t)request->argv->count,
                        .envc = (uint32_t)request->env->count,
                        .flags = request->flags};
    return strings;
}
