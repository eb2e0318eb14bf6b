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
  EXPECT_REFUSED(std::make_unique<Listed>()->eval(), "nn::ModuleList");
  EXPECT_REFUSED(Pointed().parameters(), "a Careful");
}

TEST(UnaddedLayers, FollowTheModeIfTheyHaveNoTensors) {
  struct Net : Careful {
    nn::Dropout dropout{0.5};
    nn::ReLU activation;
  };
  nn::Sequential model{Net()};
  EXPECT_EQ(model.parameters().size(), 2);
  model.eval();
  EXPECT_MATCHES(model.at<Net>(0).dropout(ones({100})), ones({100}));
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

}  // namespace
}  // namespace ebb::test
