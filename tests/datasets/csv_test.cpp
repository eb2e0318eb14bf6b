#include <clocale>
#include <cmath>
#include <ebb/ebb.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

using namespace datasets;
using Texts = std::vector<std::string>;

class Csv : public testing::Test {
 protected:
  Tensor read(const std::string& text, const CsvOptions& options = {}) const {
    return load_csv(folder.write("a.csv", text), options);
  }
  Table table(const std::string& text) const { return load_table(folder.write("a.csv", text)); }

  TemporaryFolder folder;
};

TEST_F(Csv, EveryWayOfSavingGivesTheCleanTensor) {
  for (const char* text :
       {"w,h\n1.5,2\n3,4\n", "1.5,2\n3,4",
        "\xef\xbb\xbf"
        "1.5,2\r\n3,4\r\n",
        "w,h\r1.5,2\r3,4\r", "\"w\",\"h\nin cm\"\n\"1.5\",\"2\"\n 3 , 4 \n", "w;h\n1,5;2\n3;4\n", "1,5;2\n3;4,0\n",
        "w\th\n1,5\t2\n3\t4\n", "w|h\n1.5|2\n3|4\n", "\n\nw,h\n,\n1.5,2\n\n \n3,4\n,\n", "Sizes\nw,h\n1.5,2\n3,4\n",
        "Sizes\n\n1.5,2\n3,4\n", "Sizes, 2024;;\n;;\nw;h;\n1,5;2;\n3;4;\n", "Sizes,\nin cm,\nw,h\n1.5,2\n3,4\n",
        "sep=;\nw;h\n1.5;2\n3;4\n", ",w,h\n,1.5,2\n,3,4\n", "w,h\n\"1,5\",+2\n3e0,4.\n", "w,h\n1.5,2,\n3,4,\n"}) {
    EXPECT_MATCHES(read(text), tensor({{1.5F, 2.F}, {3.F, 4.F}})) << text;
  }
  EXPECT_MATCHES(read("Exported:,2024\na,b,c\n1,2,3\n4,5,6\n"), tensor({{1.F, 2.F, 3.F}, {4.F, 5.F, 6.F}}));
  EXPECT_MATCHES(read({"\xff\xfe"
                       "1\0\t\0"
                       "2\0",
                       8},
                      {.encoding = "UTF-16"}),
                 tensor({1.F, 2.F}).unsqueeze(0));
  EXPECT_EQ(read("w,h\n").shape(), (Shape{0, 2}));
}

TEST_F(Csv, MissingCellsAreNaNEvenInTheFirstRow) {
  EXPECT_MATCHES(read("1,,\n,NA,2\n3,4,TRUE\n"), tensor({{1.F, NAN, NAN}, {NAN, NAN, 2.F}, {3.F, 4.F, 1.F}}));
  EXPECT_REFUSED(load_csv(folder.path() / "a.csv", DType::i64), "line 1, column 2: \"\" is a missing value");
}

TEST_F(Csv, MarksForThousandsNeedProof) {
  EXPECT_MATCHES(read("a;b\n1.234,5;2\n1.000;−3\n"), tensor({{1234.5F, 2.F}, {1000.F, -3.F}}));
  EXPECT_MATCHES(read("a,b\n\"1,234\",0.5\n1 000,1.250\n"), tensor({{1234.F, 0.5F}, {1000.F, 1.25F}}));
  EXPECT_REFUSED(read("a;b\n1;1.250\n"), "line 2, column 2: \"1.250\" could have a decimal mark or one for thousands");
  EXPECT_MATCHES(read("a;b\n1;1.250\n", {.decimal = '.'})[0][1], tensor(1.25F));
  EXPECT_REFUSED(read("a;b\n1,5;1\n2.5;1\n"), "line 3, column 1: \"2.5\" has another decimal mark");
}

TEST_F(Csv, OneColumnDoesNotMultiplyAnotherByAThousand) {
  EXPECT_MATCHES(table("answers,kg\n\"1,2\",1.250\nnone of them,2.375\nall,3\n").numbers(1),
                 tensor({1.25F, 2.375F, 3.F}));
  EXPECT_MATCHES(table("version;kg\n1.2;1,250\n1.2.3;2,375\nbeta;3\n").numbers(1), tensor({1.25F, 2.375F, 3.F}));
  EXPECT_REFUSED(read("version;kg\n1.2;1,250\n"), "could have a decimal mark or one for thousands");
  EXPECT_MATCHES(read("a;b\n1.5;1.250\n")[0], tensor({1.5F, 1.25F}));
}

TEST_F(Csv, NoRowOfDataPassesForATitleOrAHeader) {
  EXPECT_MATCHES(read("1\n2\nnan\nnan\n").flatten(), tensor({1.F, 2.F, NAN, NAN}));
  EXPECT_MATCHES(read("x\n1.0\n\"\"\n3.0\n").flatten(), tensor({1.F, NAN, 3.F}));
  EXPECT_REFUSED(read("x\n1,5\n2,25\n3,75\n", {.header = true}), "could be one number or two");
  EXPECT_EQ(load_table(folder.write("a.csv", "apple,\nbanana,x\ncherry,y\n"), {.header = false}).size(), 3);
  const std::string gaps = "1,,3\n?,?,?\n4,5,6\n7,8,9\n";
  EXPECT_REFUSED(read(gaps), "line 2, column 1: \"?\" is not a number; if it stands for a missing one");
  EXPECT_MATCHES(read(gaps, {.na_values = {"?"}}).select(1, 0), tensor({1.F, NAN, 4.F, 7.F}));
}

TEST_F(Csv, WhatIsAmbiguousNamesItsOption) {
  EXPECT_REFUSED(read("x\n1,5\n2,25\n"), "line 2 could be one number or two; set the option decimal");
  EXPECT_MATCHES(read("x\n1,5\n2,25\n", {.decimal = ','}).flatten(), tensor({1.5F, 2.25F}));
  EXPECT_REFUSED(read("id,2020\n1,2\n3,4\n"), "line 1 could be a header or data");
  EXPECT_REFUSED(read("0,1\n0.5,2.5\n"), "line 1 could be a header or data");
  EXPECT_EQ(read("id,2020\n1,2\n3,4\n", {.header = true}).size(0), 2);
  EXPECT_EQ(read("1,2\n\"a\n3,4\n", {.skip_lines = 2}).size(0), 1);
}

TEST_F(Csv, ErrorsHaveTheLineAndColumn) {
  EXPECT_REFUSED(read("\"a\r\nb\",c\r\n\r\n1,2\r\n3,x\r\n5,6\r\n"), "line 5, column 2: \"x\" is not a number");
  EXPECT_REFUSED(read("a,b\nx,y\n1,2\n3,4\n5,6\n"), "line 2, column 1");
  EXPECT_REFUSED(read("a,b\n1,2\n3\n5,6\n"), "line 3, column 2: the row ends here");
  EXPECT_REFUSED(read("a,b\n1,2\n3,4,5\n5,6\n"), "line 3, column 3: the table has only 2 columns");
  EXPECT_REFUSED(read("a,b\n1,\"2\n3,4\n"), "line 2, column 2: a quote is not closed");
  EXPECT_REFUSED(read("a,b\n1,1e39\n"), "line 2, column 2: \"1e39\" does not fit in f32");
  EXPECT_REFUSED(read("a,b\n\xe9,1\n"), "line 2 is not UTF-8");
  EXPECT_REFUSED(read("\n,\n"), "no rows");
  EXPECT_REFUSED(read("1,2\n", {.max_bytes = 3}), "max_bytes is 3");
}

TEST_F(Csv, TablesHaveTextLabelsAndExactIntegers) {
  const Table pets = table("Pets;;\nId;Kind;Kg\n9007199254740993;dog;7,5\n2;\"cat; old\";\n3;;1\n4;dog;2\n");
  EXPECT_EQ(pets.columns(), (Texts{"Id", "Kind", "Kg"}));
  EXPECT_EQ(pets.numbers(0, DType::i64)[0].item<int64_t>(), 9007199254740993);
  EXPECT_MATCHES(pets.numbers(pets.column("kg")), tensor({7.5F, NAN, 1.F, 2.F}));
  EXPECT_FALSE(pets.is_numeric(1));
  EXPECT_EQ(pets.labels(1).classes, (Texts{"cat; old", "dog"}));
  EXPECT_MATCHES(pets.labels(1).indices, tensor({1, 0, -1, 1}, {DType::i64}));
  EXPECT_REFUSED(pets.column("age"), "there are \"Id\", \"Kind\", \"Kg\"");
  EXPECT_EQ(table("5.1,setosa\n4.9,other\n").columns(), (Texts{"1", "2"}));
}

TEST_F(Csv, WrittenTextStaysText) {
  const auto path = folder.path() / "b.csv";
  save_table(path, {{"=name", Texts{"=1+1", "a \"b\",\nc", "-2", "@x"}}, {"x", tensor({0.1F, NAN, -1e30F, 3.F})}});
  const Table back = load_table(path);
  EXPECT_EQ(back.columns()[0], "'=name");
  EXPECT_EQ(back.texts(0), (Texts{"'=1+1", "a \"b\",\nc", "-2", "'@x"}));
  EXPECT_MATCHES(back.numbers(1), tensor({0.1F, NAN, -1e30F, 3.F}));
}

TEST_F(Csv, TheLocaleDoesNotCount) {
  locale_t german = newlocale(LC_ALL_MASK, "de_DE.UTF-8", nullptr);
  if (german == nullptr) GTEST_SKIP() << "the locale de_DE.UTF-8 is not installed";
  locale_t before = uselocale(german);
  save_csv(folder.path() / "b.csv", read("1234.5,2\n"));
  uselocale(before);
  freelocale(german);
  EXPECT_EQ(read_file(folder.path() / "b.csv"), "1234.5,2\n");
}

}  // namespace
}  // namespace ebb::test
