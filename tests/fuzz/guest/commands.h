/* In place of the guest's init, its keepers and its shells. It takes their jobs, and runs none. What a
 * command would print or report comes from the input, since the guest must not trust that either. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns the socket for `struct keepers`. */
int commands_open(void);
/* Takes the jobs that have come. */
void commands_accept(void);

/* These are for the latest command that has not ended. */
void commands_print(const uint8_t *data, size_t size);
/* The first byte is the verdict, and the rest the shell's report. False when there is no such command. */
bool commands_end(const uint8_t *data, size_t size);
/* Once all have ended. */
void commands_close(void);
