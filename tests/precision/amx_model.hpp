#pragma once

namespace ebb::test {

/// While one lives, the AMX instructions of this thread run on a scalar model, which a processor without them reaches
/// through SIGILL. So the compiled kernel itself is tested. A use that would fault on hardware ends the program.
class AmxModel {
 public:
  AmxModel();
  ~AmxModel();
  AmxModel(const AmxModel&) = delete;
  AmxModel& operator=(const AmxModel&) = delete;

  /// How many products of tiles it has computed.
  static int products();
  static bool is_released();
};

}  // namespace ebb::test
