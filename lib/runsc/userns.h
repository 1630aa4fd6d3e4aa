/* How a manager that is not root starts runsc: as the root of a user namespace that is the sandbox's own. A
 * process with threads cannot make one, so a program does, and then becomes runsc:
 *
 *   warmcell-userns --folder FOLDER [FLAG]... -- RUNSC [ARGUMENT]...
 *
 *   --read-only PATH, --hide-core-settings, --hide-attributes     the members of struct surroundings
 *
 * Once the namespace exists, it writes a byte to USERNS_SOCKET and waits for one. In between, the manager
 * maps the ids, since any but the user's own can only be mapped from outside. It says on stderr why it has
 * failed. */
#pragma once

#define USERNS_PROGRAM "warmcell-userns"

enum {
    USERNS_SOCKET = 3
};
