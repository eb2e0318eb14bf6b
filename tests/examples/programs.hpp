#pragma once

#include <sys/wait.h>

#include <cstdlib>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {

struct Outcome {
  int status;
  std::string output;
};

/// Runs the examples in a folder of its own.
class Programs : public testing::Test {
 protected:
  Outcome run(const std::string& command, const std::string& prefix = "") const {
    const std::string line =
        "cd '" + folder.path().string() + "' && " + prefix + " '" EBB_EXAMPLES "'/" + command + " > output 2>&1";
    const int status = std::system(line.c_str());  // NOLINT(cert-env33-c,concurrency-mt-unsafe): as a user runs it
    return {WEXITSTATUS(status), read_file(folder.path() / "output")};
  }

  void expect(const std::string& command, bool succeeds, const std::string& text) const {
    const auto [status, output] = run(command);
    EXPECT_LT(status, 128) << "it crashed: " << command << '\n' << output;
    EXPECT_EQ(status == 0, succeeds) << command << '\n' << output;
    EXPECT_NE(output.find(text), std::string::npos) << command << '\n' << output;
  }

  TemporaryFolder folder;
};

}  // namespace ebb::test
