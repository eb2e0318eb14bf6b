#include <ebb/ebb.hpp>
#include <nlohmann/json.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

TEST(TraceHook, SeesEveryStepInOrderButNotItsOwn) {
  const Tensor x = variable(ones({2}));
  std::string log;
  {
    const TraceHook hook([&](const TraceEvent& event) { log += "<" + std::string(event.name); },
                         [&](const TraceEvent& event) {
                           log += (event.gradient_of.empty() ? "=" : "'") +
                                  std::to_string(sum(event.outputs[0]).item<int>()) + ">";
                         });
    (x * 3).reshape({1, 2}).backward(from_blob(x.data<float>().data(), {1, 2}));
  }
  exp(x);
  EXPECT_EQ(log, "<mul=6><view=6><view<view'2>'2><mul<mul'6>'6>");
}

TEST(DetectAnomaly, NamesTheFirstNanForwardAndBackward) {
  const Tensor x = variable(tensor({0.F, 1.F}));
  const Tensor poisoned = log(x.detach() - 1);
  const DetectAnomaly detect;
  EXPECT_REFUSED(exp(log(x - 1)), "log gave NaN from f32[2]");
  EXPECT_REFUSED(poisoned + 1, "add gave NaN from f32[2]; its input had one already");
  EXPECT_REFUSED(sum(sqrt(x) * 0).backward(), "the gradient of sqrt gave NaN");
  sum(pow(x, x * 0 + 2)).backward();  // its rule masks a NaN
  EXPECT_MATCHES(x.grad(), tensor({0.F, 2.F}));
}

TEST(Profiler, CountsByOperationAndWritesATrace) {
  const TemporaryFolder folder;
  const Tensor x = variable(ones({2, 2}));
  Profiler profiler;
  sum(matmul(x, tanh(x))).backward();
  profiler.stop();
  tanh(x);
  std::map<std::string, int64_t> calls;
  size_t total = 0;
  for (const Profiler::Row& row : profiler.rows()) total += static_cast<size_t>(calls[row.name] = row.calls);
  EXPECT_EQ(calls["tanh"], 1);
  EXPECT_EQ(calls["matmul (gradient of matmul)"], 2);
  EXPECT_NE(profiler.table().find("  tanh_grad (gradient of tanh)\n"), std::string::npos);

  profiler.export_chrome_trace(folder.path() / "trace.json");
  const auto events = nlohmann::json::parse(read_file(folder.path() / "trace.json")).at("traceEvents");
  ASSERT_EQ(events.size(), total);
  EXPECT_EQ(events[1].at("name"), "matmul");
  EXPECT_EQ(events[1].at("args").at("inputs"), "f32[2, 2], f32[2, 2]");
  EXPECT_GT(events[1].at("ts"), events[0].at("ts"));
}

}  // namespace
}  // namespace ebb::test
