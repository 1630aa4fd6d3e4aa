/* The local folder that a download writes into. Every path is from a guest, so it goes one name at a time
 * from the folder's descriptor, and follows no symlink: not one that the guest has sent, nor one that was
 * there. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct destination {
    int top;
    int parent; /* of the latest path; start it as -1 */
    char *parent_path;
    int draft; /* a file's content until it is whole; start it as -1 */
    char draft_name[32];
};

/* Whether a path is relative, and has only plain names. The functions below take no other. */
bool destination_admits(const char *path);

/* These make missing parents, and return -1 with errno. A file or a symlink replaces what is there, at once.
 */
int destination_folder(struct destination *destination, const char *path, mode_t mode);
int destination_symlink(struct destination *destination, const char *path, const char *target);
int destination_append(struct destination *destination, const char *path, const void *data, size_t size);
int destination_publish(struct destination *destination, const char *path, mode_t mode);

void destination_discard(struct destination *destination);
void destination_close(struct destination *destination);
