#include "lib/rpc_client/lock_debugging.h"

#include <absl/synchronization/mutex.h>

void rpc_stop_lock_debugging(void)
{
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}
