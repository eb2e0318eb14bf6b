#include "train/problem.hpp"

namespace ebb::test {
namespace {

using train::ColumnEncoder;
using train::TableEncoder;
using Texts = std::vector<std::string>;

class Encoder : public testing::Test {
 protected:
  datasets::Table table(const std::string& text) const { return datasets::load_table(folder.write("a.csv", text)); }

  TemporaryFolder folder;
};

TEST_F(Encoder, ASavedOneGivesTheSameInputsForAnyOrderOfColumns) {
  const TableEncoder encoder(table("id,rate,day,kind\n1,10%,2024-01-01,b\n2,30%,2024-01-03,a\n3,,,\n"),
                             {.ignore = {"id"}});
  train::ModelFile file{{{"weight", ones({1})}}};
  encoder.save(file);
  file.save(folder.path() / "model");
  file = train::ModelFile::load(folder.path() / "model");
  EXPECT_MATCHES(TableEncoder::extract(file).inputs(table("KIND,day,rate\nB,4 Jan 2024,0.1\nc,,NA\n")),
                 tensor({{-1.F, 0.F, 2.F, 0.F, 0.F, 1.F}, {0.F, 1.F, 0.F, 1.F, 0.F, 0.F}}), 1e-6);
  EXPECT_EQ(file.tensors.size(), 1);
  EXPECT_EQ(encoder.width(), 6);
}

TEST_F(Encoder, SpellingsOfOneClassAreMerged) {
  const datasets::Table pets =
      table("kind,n\nDOG,1\ndog,1\ndog,1\ncaf\u00e9,1\ncafe\u0301,1\nsea  lion,1\nSea\u00a0Lion,1\nNA,1\n");
  const ColumnEncoder kinds(pets, "kind");
  EXPECT_EQ(kinds.classes(), (Texts{"caf\u00e9", "dog", "sea  lion"}));
  EXPECT_MATCHES(kinds.targets(pets), tensor({1, 1, 1, 0, 0, 2, 2, -1}, {DType::i64}));
  EXPECT_EQ(ColumnEncoder(pets, "kind", {.case_sensitive = true}).width(), 5);
  EXPECT_EQ(ColumnEncoder(pets, "kind", {.max_classes = 1}).classes(), Texts{"dog"});
}

TEST_F(Encoder, OnlyTheGivenRowsAreMeasured) {
  const datasets::Table sizes = table("x,same\n1,0.1\n3,0.1\n100,0.1\n");
  const ColumnEncoder x(sizes, "x", {.rows = tensor({0, 1})});
  EXPECT_MATCHES(x.targets(sizes).flatten(), tensor({-1.F, 1.F, 98.F}));
  EXPECT_MATCHES(x.unscale(tensor({2.F})), tensor({4.0}));
  EXPECT_MATCHES(ColumnEncoder(sizes, "same").targets(sizes), zeros({3, 1}), 1e-12);
}

TEST_F(Encoder, AmountsNeverBecomeClassesUnasked) {
  std::string text = "weight,price,code,typo\n";
  for (int i = 0; i < 20; ++i) {
    const std::string n = std::to_string(i);
    for (const std::string& cell : {n + " kg,", "USD " + n + ",", "P" + n + ",", n + (i == 9 ? ".5x\n" : ".5\n")})
      text += cell;
  }
  const datasets::Table goods = table(text);
  EXPECT_REFUSED(ColumnEncoder(goods, "weight"), "numbers with a unit");
  EXPECT_REFUSED(ColumnEncoder(goods, "price"), "numbers with a unit");
  EXPECT_REFUSED(ColumnEncoder(goods, "typo"), "line 11, column 4");
  std::string distances = "km\n1\n12k\n";
  for (int i = 0; i < 50; ++i) distances += std::to_string(i) + "\n";
  EXPECT_REFUSED(ColumnEncoder(table(distances), "km"), "line 3, column 1");
  EXPECT_EQ(ColumnEncoder(goods, "code").width(), 20);
  EXPECT_EQ(ColumnEncoder(goods, "weight", {.categorical = true}).width(), 20);
}

}  // namespace
}  // namespace ebb::test
