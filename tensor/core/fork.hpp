#pragma once

#include <pthread.h>

#include <mutex>

namespace ebb::detail {

/// The one mutex for `Purpose`. fork() waits for it, so a child never finds it held by a thread that is gone.
/// Its holder must take no other lock of Ebb's.
template <class Purpose>
std::mutex& fork_safe_mutex() {
  static constinit std::mutex mutex;
  [[maybe_unused]] static const int registration =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

}  // namespace ebb::detail
