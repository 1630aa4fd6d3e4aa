/* How an allocator starts a shim on the host, beside a sandbox that runs only the guest:
 *
 *   warmcell-shim --beside ID [FLAG]...
 *
 *   --lifeline                     end when stdin becomes readable or closes
 *   --public                       also serve the client on BESIDE_PUBLIC
 *   --sleep, --sleep-unclaimed     stop the sandbox's process while it is idle: after the fuse, and before it
 *   --memory BYTES                 the pool's `memory`, for the result of a command that it ends
 *   --memory-threshold BYTES       end a command when the cgroup holds this much that cannot be reclaimed
 *
 * It prints "ready" once the guest has greeted it, and says on stderr why it has ended. */
#pragma once

/* Its descriptors after stdio. One that no flag asks for is /dev/null. */
enum {
    BESIDE_CHANNEL = 3,
    BESIDE_SANDBOX, /* a pidfd of the process whose death ends the sandbox */
    BESIDE_BOOTSTRAP,
    BESIDE_DATA, /* this and the two around it listen */
    BESIDE_PUBLIC,
    BESIDE_MEMORY_EVENT, /* this and the next three are a struct memory_alarm; see lib/cgroup/memory_alarm.h
                          */
    BESIDE_MEMORY_USAGE,
    BESIDE_MEMORY_STAT,
    BESIDE_MEMORY_HIGH,
    BESIDE_DESCRIPTORS,
};

/* It stands before the shim's last words when they are that the guest hung. */
#define BESIDE_HUNG_TAG "hung: "
