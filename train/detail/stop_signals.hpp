#pragma once

namespace ebb::detail {

/// While any of these lives, the first SIGINT or SIGTERM only sets a flag. Then the earlier handlers come back.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  static bool were_raised();
};

}  // namespace ebb::detail
