#include <sys/uio.h>
#include <unistd.h>

#include <ebb/ebb.hpp>
#include <optional>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

struct Forgetful : nn::Module {
  nn::Linear a{4, 4};
  Tensor operator()(const Tensor& x) const { return a(x); }
};

struct Careful : nn::Module {
  nn::Linear& a = add("a", nn::Linear(4, 4));
  Tensor operator()(const Tensor& x) const { return a(x); }
};

TEST(UnaddedLayers, AreNamedByWhateverWouldPassOverThem) {
  Forgetful net;
  constexpr const char* kMessage = "Forgetful: it holds a Linear that was never added";
  EXPECT_REFUSED(net.parameters(), kMessage);
  EXPECT_REFUSED(net.state_dict(), kMessage);
  EXPECT_REFUSED(net.load_state_dict({}), kMessage);
  EXPECT_REFUSED(net.to(DType::f64), kMessage);
  EXPECT_REFUSED(nn::Sequential(nn::ReLU(), std::move(net)).parameters(), kMessage);
}

TEST(UnaddedLayers, AreFoundInAnyKindOfMember) {
  struct Last : Careful {
    std::array<char, 100> other{};
    std::optional<nn::BatchNorm1d> norm{std::in_place, 4, nn::BatchNormOptions{.affine = false}};
  };
  struct Listed : nn::Module {
    Listed() {
      for (int i = 0; i < 3; ++i) layers.emplace_back(4, 4);
    }
    std::vector<nn::Linear> layers;
  };
  struct Pointed : nn::Module {
    std::unique_ptr<Careful> block = std::make_unique<Careful>();
  };
  EXPECT_REFUSED(Last().state_dict(), "a BatchNorm1d");
  EXPECT_REFUSED(Listed().parameters(), "a Linear");
  EXPECT_REFUSED(std::make_unique<Listed>()->parameters(), "nn::ModuleList");
  Pointed pointed;
  pointed.eval();
  EXPECT_REFUSED(pointed.parameters(), "a Careful");

  struct Given : nn::Module {
    explicit Given(std::vector<nn::Linear> given) : layers(std::move(given)) {}
    std::vector<nn::Linear> layers;
  };
  struct Pointers : nn::Module {
    Pointers() { layers.push_back(std::make_unique<nn::Linear>(4, 4)); }
    std::vector<std::unique_ptr<nn::Linear>> layers;
  };
  std::vector<nn::Linear> made;
  made.emplace_back(4, 4);
  const Given given(std::move(made));
  const Pointers pointers;
  EXPECT_REFUSED(given.parameters(), "a Linear");
  if (process_vm_readv(getpid(), nullptr, 0, nullptr, 0, 0) != 0) GTEST_SKIP() << "no process_vm_readv, as under QEMU";
  EXPECT_REFUSED(pointers.parameters(), "a Linear");
}

TEST(UnaddedLayers, FollowTheModeIfTheyHaveNoTensors) {
  struct Net : Careful {
    nn::Dropout dropout{0.5};
    nn::ReLU activation;
    std::vector<nn::Dropout> several = std::vector<nn::Dropout>(3);
  };
  nn::Sequential model{Net()};
  EXPECT_EQ(model.parameters().size(), 2);
  model.eval();
  EXPECT_MATCHES(model.at<Net>(0).dropout(ones({100})), ones({100}));
  EXPECT_FALSE(model.at<Net>(0).several[2].is_training());
  model.train();
  EXPECT_TRUE(model.at<Net>(0).dropout.is_training());
}

TEST(UnaddedLayers, MayLieBesideAModelOrBeLentToIt) {
  struct Borrower : Careful {
    explicit Borrower(const nn::Linear& lent) : earlier(lent) {}
    const nn::Linear& earlier;
    const nn::Linear* later = nullptr;
  };
  struct Neighbours {
    std::unique_ptr<nn::Linear> shared = std::make_unique<nn::Linear>(4, 4);
    nn::Linear before{4, 4};
    Borrower model{*shared};
    nn::Linear after{4, 4};
  } all;
  all.model.later = &all.after;
  EXPECT_EQ(all.model.parameters().size(), 2);
  all.model.eval();
  EXPECT_TRUE(all.before.is_training() && all.after.is_training() && all.shared->is_training());
  const std::vector<Careful> ensemble(3);
  for (const Careful& model : ensemble) EXPECT_EQ(model.parameters().size(), 2);
}

TEST(UnaddedLayers, AreNotSeenInMemoryThatWasNeverSet) {
  struct Roomy : Careful {
    explicit Roomy(int /*unused*/) {}
    std::optional<std::array<double, 16>> none;
  };
  for (int round = 0; round < 100; ++round) {
    std::vector<std::unique_ptr<Roomy>> models;
    for (int i = 0; i < 2 + round % 70; ++i)
      models.push_back(std::make_unique<Roomy>(0));  // NOLINT(performance-inefficient-vector-operation)
    for (const auto& model : models) ASSERT_EQ(model->parameters().size(), 2);
  }
}

TEST(UnaddedLayers, AParentOrATeacherOnTheHeapIsNone) {
  struct Child : Careful {
    nn::Module* other = nullptr;
  };
  struct Parent : nn::Module {
    explicit Parent(Child made) : child(add("child", std::move(made))) { child.other = this; }
    Child& child;
  };
  const auto parent = std::make_unique<Parent>(Child());
  EXPECT_EQ(parent->child.parameters().size(), 2);
  parent->eval();
  const auto teacher = std::make_unique<Careful>();
  teacher->eval();
  parent->child.other = teacher.get();
  parent->train();
  EXPECT_EQ(parent->parameters().size(), 2);
  EXPECT_FALSE(teacher->is_training());
}

}  // namespace
}  // namespace ebb::test
