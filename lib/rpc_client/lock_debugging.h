/* Debian builds Abseil with its debugging of lock order on, which walks a graph at each lock in libgrpc. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Turns it off for the process, as it is in Abseil's release builds. Abseil has no call for that in C. */
void rpc_stop_lock_debugging(void);

#ifdef __cplusplus
}
#endif
