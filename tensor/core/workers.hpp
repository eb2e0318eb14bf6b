#pragma once

// The threads that help with loops. All callers share them, and none of them is ever needed: a share that its worker
// has not begun goes back to the caller.

#include <functional>

namespace ebb::detail {

inline constexpr int kMaxThreads = 1024;

/// `threads`, or fewer if the system has refused to start that many.
int threads_within_reach(int threads);

/// Calls `run(share)` for each share below `shares`, on this thread and on idle workers. `run` must not throw.
/// While only one thread calls this, each share goes to the same thread every time.
void run_shares(int shares, const std::function<void(int)>& run);

}  // namespace ebb::detail
