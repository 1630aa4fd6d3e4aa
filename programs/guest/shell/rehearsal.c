#include "programs/guest/shell/rehearsal.h"

#include <fcntl.h>
#include <link.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    PAGE = 4 << 10,
    FAULT_AROUND = 64 << 10, /* what Linux maps of a file at one fault */
    FIRST_HEAP = 64 << 10,
};

static int touch_program(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size, (void)context;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        for (size_t at = 0; part->p_type == PT_LOAD && (part->p_flags & PF_R) && at < part->p_memsz;
             at += part->p_flags & PF_W ? PAGE : FAULT_AROUND)
            (void)*(volatile const char *)(object->dlpi_addr + part->p_vaddr + at); /* NOLINT: an address */
    return 1; /* bash itself comes first */
}

static void touch_heap(void)
{
    volatile char *heap = malloc(FIRST_HEAP);
    for (size_t at = 0; heap && at < FIRST_HEAP; at += PAGE)
        heap[at] = 0;
    free((void *)heap);
}

/* gVisor rewrites libc's code at the first use of each system call, which costs far more than the call. These
 * are the ones with which bash starts. Each only reads, or fails. */
static void make_calls(void)
{
    union {
        struct utsname names;
        struct sigaction action;
        struct rlimit limit;
        sigset_t signals;
    } out;
    volatile long ignored = 0;
    ignored = getpgrp() + uname(&out.names) + getrlimit(RLIMIT_NPROC, &out.limit);
    ignored = sigaction(SIGINT, NULL, &out.action) + sigprocmask(SIG_BLOCK, NULL, &out.signals);
    ignored = ioctl(-1, TIOCGPGRP, NULL) + getpeername(-1, (struct sockaddr *)&out, &(socklen_t){0});
    ignored = write(-1, "", 0) + pread(-1, &out, 0, 0) + dup2(-1, -1) + chdir("") + access("", F_OK);
    (void)ignored;
}

static int alike(const void *left, const void *right)
{
    (void)left, (void)right;
    return 0;
}

void rehearse(void)
{
    /* glibc's first large sort asks for the size of memory. */
    qsort((char[2][PAGE]){""}, 2, PAGE, alike);
    /* libc keeps what this reads, which spares bash several files. */
    if (setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "C");
    make_calls();
    dl_iterate_phdr(touch_program, NULL);
    touch_heap();
}
