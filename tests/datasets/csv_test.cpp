#include <sys/stat.h>
#include <zlib.h>

#include <clocale>
#include <cmath>
#include <ebb/ebb.hpp>

#include <thread>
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
  for (const char* text : {"w,h\n1.5,2\n3,4\n",
                           "1.5,2\n3,4",
                           "\xef\xbb\xbf"
                           "1.5,2\r\n3,4\r\n",
                           "w,h\r1.5,2\r3,4\r",
                           "\"w\",\"h\nin cm\"\n\"1.5\",\"2\"\n 3 , 4 \n",
                           "w;h\n1,5;2\n3;4\n",
                           "1,5;2\n3;4,0\n",
                           "w\th\n1,5\t2\n3\t4\n",
                           "w|h\n1.5|2\n3|4\n",
                           "\n,\nw,h\n1.5,2\n\n \n3,4\n,\n",
                           "Sizes\nw,h\n1.5,2\n3,4\n",
                           "Sizes\n\n1.5,2\n3,4\n",
                           "Sizes, 2024;;\n;;\nw;h;\n1,5;2;\n3;4;\n",
                           "Sizes,\nin cm,\nw,h\n1.5,2\n3,4\n",
                           "sep=;\nw;h\n1.5;2\n3;4\n",
                           ",w,h\n,1.5,2\n,3,4\n",
                           "w,h\n\"1,5\",+2\n3e0,4.\n",
                           "w,h\n1.5,2,\n3,4,\n",
                           "1.5 2\n3 4\n",
                           "  w   h\n 1.5  2\n   3 \t4\n",
                           "1,5 2\n3,0 4\n",
                           "1.5, 2\n3, 4\n",
                           "Sizes of the year\n1.5 2\n3 4\n",
                           "# w h\n1.5 2\n3 4\n# the end\n",
                           "# 2 2\n1.5 2\n3 4\n",
                           "w,,h\n1.5,,2\n3,,4\n"}) {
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
  EXPECT_TRUE(read_file(path).starts_with("\"'=name\",\"x\"\n\"'=1+1\",0.1\n"));
  const Table back = load_table(path);
  EXPECT_EQ(back.columns()[0], "=name");
  EXPECT_EQ(back.texts(0), (Texts{"=1+1", "a \"b\",\nc", "-2", "@x"}));
  EXPECT_MATCHES(back.numbers(1), tensor({0.1F, NAN, -1e30F, 3.F}));
}

TEST_F(Csv, GuardedTextComesBackUnchanged) {
  const Texts texts{"-ing", "'-ing", "''=1", "'tis", "'-5", " +x", "a\n=1+1", "\n=1", "a\r\n '@b\r-c", "01234", "'"};
  save_table(folder.path() / "b.csv", {{"text", texts}, {"n", ones({std::ssize(texts)})}});
  EXPECT_EQ(load_table(folder.path() / "b.csv").texts(0), texts);
  const std::string written = read_file(folder.path() / "b.csv");
  for (const char* formula : {"\"-ing", "\n=", "\r-", "\" +"})
    EXPECT_EQ(written.find(formula), std::string::npos) << formula;
}

TEST_F(Csv, ATableIsPassedOnAsItWasWritten) {
  const Table given =
      load_table(folder.write("a.csv", "zip;kg;share\n01234;1.234,50;5,5%\n?;7;1e3\n"), {.na_values = {"?"}});
  save_table(folder.path() / "b.csv", given, {{"x", tensor({0.5F, 2.F})}});
  EXPECT_EQ(read_file(folder.path() / "b.csv"),
            "\"zip\",\"kg\",\"share\",\"x\"\n\"01234\",\"1234.50\",\"5.5%\",0.5\n\"?\",\"7\",\"1e3\",2\n");
}

TEST_F(Csv, SpacesSeparateColumnsOrAreAnError) {
  EXPECT_MATCHES(read("12 255 128\n34 200 100"), tensor({{12.F, 255.F, 128.F}, {34.F, 200.F, 100.F}}));
  for (const char* doubtful : {"12 255 128\n34 200\n", "sum\n1 250\n2 500\n", "1 000\n2 500\n"})
    EXPECT_REFUSED(read(doubtful), "set the option separator") << doubtful;
  EXPECT_MATCHES(read("sum\n1 250\n2 500\n", {.separator = ';'}).flatten(), tensor({1250.F, 2500.F}));
  EXPECT_MATCHES(read("1  3\n4 5 6\n", {.separator = ' '})[0], tensor({1.F, NAN, 3.F}));
  EXPECT_REFUSED(read("1:2\n3:4:x\n"), "separator");
  EXPECT_EQ(table("name age kg\nann 3 9\n\"b c\" 5 20\n").texts(0), (Texts{"ann", "b c"}));
  EXPECT_REFUSED(table("Product name\nPixel 7\nGalaxy 22\n"), "set the option separator");
  EXPECT_EQ(table("address\n12 Main St\n14 Oak St\n").texts(0), (Texts{"12 Main St", "14 Oak St"}));
  EXPECT_EQ(table("# x y\n1 2\n").columns(), (Texts{"x", "y"}));
}

TEST_F(Csv, NumbersThatCouldBeNamesAreNotTakenForData) {
  for (const char* doubtful : {"0,1,2\n0.5,0.7,1\n0.4,0.6,0\n", "0,1,2\n7,7,7\n", "0,1,2,kind\n1,5,1,a\n",
                               "0\n0.5\n0.7\n", "country,2019,2020\nPeru,32,33\nChad,16,17\n", "city,2024\nLima,9.5\n",
                               ",0\n3,0.5\n4,1.0\n", "name,25%,50%\na,1.5,2\n", "True,False\n10,20\n",
                               "name,note,\nann,hi,5\nbob,ho,6\n", "sample,400,410\na,0.1,0.2\nb,0.3,0.4\nc,0.5,0.6\n"})
    EXPECT_REFUSED(table(doubtful), "set the option header") << doubtful;
  for (const char* data : {"1,2,3\n4,5,6\n", "0,1,2\n3,4,5\n", "2019,5\n2020,6\n", "0\n1\n", "0,0\n0.1,0.2\n",
                           "2024-01-01,a\n2024-01-02,b\n", "a,TRUE\nb,FALSE\n"})
    EXPECT_EQ(table(data).size(), 2) << data;
  EXPECT_EQ(table("city,2024-01-01\nLima,3\n").size(), 1);
}

TEST_F(Csv, TheHeaderIsNeverLostToATitleOrAComment) {
  for (const char* doubtful : {"name,age,\nann,?,x\nbob,5,\ncy,6,y\n", "name,,age\nann,x,?\nbob,y,5\ncy,z,6\n"})
    EXPECT_REFUSED(table(doubtful), "set the option skip_lines") << doubtful;
  for (const char* text : {",x\n0,a\n1,b\n", ",x,25%\nb,1,2\nc,3,4\n", "# seed 1, run 2\nx,y\n1,2\n3,4\n",
                           "# a, b, c\n# x,y\n1,2\n3,4\n"}) {
    EXPECT_EQ(table(text).size(), 2) << text;
    EXPECT_LE(table(text).column("x"), 1);
  }
  EXPECT_EQ(read("# seed 1, run 2\n1.5,2.5,3\n4,5,6\n").shape(), (Shape{2, 3}));
}

TEST_F(Csv, LookalikesAreNoNumbersOrTimes) {
  EXPECT_FALSE(table("at,n\n\"(3,4)\",1\n\"(10,25)\",2\n").is_numeric(0));
  EXPECT_FALSE(table("lap\n1:23.45\n").is_time(0));
  EXPECT_REFUSED(table("a;b\nx;$1,200\ny;$950\n").numbers(1), "set the option decimal");
  EXPECT_REFUSED(read("a\n€1.200\n€950\n"), "set the option decimal");
  EXPECT_REFUSED(table("a\n24-01-15\n").times(0), "could start with the year");
  EXPECT_TRUE(table("age\n34\n>89\n28\n").is_numeric(0));
  EXPECT_MATCHES(read("a,b\n$-,\"(1,200.5)\"\n")[0], tensor({0.F, -1200.5F}));
  save_table(folder.path() / "b.csv", table("v;x\n1.125;0\n"), {});
  EXPECT_EQ(load_table(folder.path() / "b.csv").texts(0), Texts{"1.125"});
}

TEST_F(Csv, RowsAndColumnsOfMissingValuesKeepTheirPlaces) {
  EXPECT_MATCHES(read("a,b\n,\n1,2\n\n,\n5,6\n,\n\n").select(1, 0), tensor({NAN, 1.F, NAN, 5.F}));
  EXPECT_EQ(table("a,b\n1,2\n\n,\n5,6\n").line_of(1), 4);
  EXPECT_MATCHES(read("1,,3\n4,,6"), tensor({{1.F, NAN, 3.F}, {4.F, NAN, 6.F}}));
  EXPECT_EQ(read(",1,\n,2,\n").shape(), (Shape{2, 2}));
  save_table(folder.path() / "b.csv", {{"a", Texts{"x", ""}}, {"b", Texts{"y", ""}}});
  EXPECT_EQ(load_table(folder.path() / "b.csv").size(), 2);
}

TEST_F(Csv, FormattedNumbers) {
  const Table money = table("a,b,c,d\n5%,\"$1,200.50\",\"$1,200\",3 €\n-12.5 %,-$3,$4,−4€\n7e1%,($2.50),$-5,5\n");
  EXPECT_MATCHES(money.numbers(0, DType::f64), tensor({0.05, -0.125, 0.7}));
  EXPECT_MATCHES(money.numbers(1), tensor({1200.5F, -3.F, -2.5F}));
  EXPECT_MATCHES(money.numbers(2), tensor({1200.F, 4.F, -5.F}));
  EXPECT_MATCHES(money.numbers(3), tensor({3.F, -4.F, 5.F}));
  EXPECT_MATCHES(read("a;b\n1.200,50 €;R$ 2,5\n")[0], tensor({1200.5F, 2.5F}));
  EXPECT_MATCHES(read("a\n\"$1,200\"\n")[0], tensor({1200.F}));
  EXPECT_REFUSED(read("a\n$1\n£2\n"), "line 3, column 1: \"£2\" is in a column of $");
}

TEST_F(Csv, TheOrderOfDayAndMonthNeedsProof) {
  constexpr double kDay = 86400;
  EXPECT_MATCHES(table("a,b\n02/01/1970,1\n13/01/1970,1\n,1\n").times(0), tensor({kDay, 12 * kDay, double{NAN}}));
  EXPECT_REFUSED(table("a\n02/01/1970\n").times(0), "set the option day_first");
  EXPECT_MATCHES(load_table(folder.path() / "a.csv", {.day_first = false}).times(0), tensor({31 * kDay}));
  EXPECT_REFUSED(table("a\n13/01/1970\n01/13/1970\n").times(0), "line 3, column 1: \"01/13/1970\" has another order");
  EXPECT_REFUSED(table("a\n2023-02-28\n2023-02-29\n").times(0), "is not a date");
  EXPECT_MATCHES(table("a\n12:30 AM\n1:00:01.5 pm\n").times(0), tensor({1800.0, 46801.5}));
  EXPECT_FALSE(table("version\n1.2.10\n1.3.11\n").is_time(0));
  EXPECT_REFUSED(read("a\n2024-01-01\n"), "times()");
}

TEST_F(Csv, CodesAreTextAndQuotesWithinACellStay) {
  const Table fares = table("Ticket,Fare\nA/5 21171,7.25\n113803,53.1\n373450,8.05\n");
  EXPECT_FALSE(fares.is_numeric(0));
  EXPECT_TRUE(fares.is_numeric(1));
  EXPECT_EQ(table("item,n\nTV 55\" LED,55\n6\"x2\",1\n").texts(0), (Texts{"TV 55\" LED", "6\"x2\""}));
  EXPECT_REFUSED(table("item,n\n\"TV 55\" LED,55\n\"b\",1\n"), "line 2, column 1");
  EXPECT_EQ(table("kind,n\ncaf\u00e9,1\ncafe\u0301,1\n").labels(0).classes.size(), 1);
}

TEST_F(Csv, GzipAndPipesAreReadAndOtherKindsAreNamed) {
  const auto path = folder.path() / "a.csv.gz";
  gzFile packed = gzopen(path.c_str(), "wb");
  for (int row = 0; row < 1000; ++row) gzputs(packed, "1,2\n");
  gzclose(packed);
  EXPECT_EQ(load_csv(path).shape(), (Shape{1000, 2}));
  EXPECT_REFUSED(load_csv(path, {.max_bytes = 3999}), "more than max_bytes");
  EXPECT_REFUSED(read(read_file(path).substr(0, 30)), "truncated");

  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);
  const std::jthread writer([&] { folder.write("pipe", "a,b\n1,2\n"); });
  EXPECT_EQ(load_csv(folder.path() / "pipe").shape(), (Shape{1, 2}));
  EXPECT_REFUSED(table("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"), "a Git LFS pointer");
  EXPECT_REFUSED(table("<!DOCTYPE html>\n<p>Not found"), "a web page");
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
