#include <ebb/ebb.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

using namespace datasets;
using Texts = std::vector<std::string>;

TEST(Text, TokensAreFoldedWordsAndMarks) {
  EXPECT_EQ(tokenize("Don’t—'STRAẞE'\u00a0e\u0301tÉ, 10/10!\r\n好看"),
            (Texts{"don't", "—", "'", "strasse", "'", "été", ",", "10", "/", "10", "!", "好", "看"}));
  EXPECT_EQ(tokenize(""), Texts{});
  EXPECT_REFUSED(tokenize("\xe9"), "not UTF-8");
}

TEST(Text, AVocabularyRanksByCountAndThenByName) {
  const Vocabulary words = Vocabulary::from_texts({"b c a", "C d"}, {.max_size = 4});
  EXPECT_EQ(words.tokens(), (Texts{"<pad>", "<unk>", "c", "a"}));
  const Tensor indices = Vocabulary(words.tokens()).encode({"a", "z", "c"}, {.length = 4});
  EXPECT_MATCHES(indices, tensor({3, 1, 2, 0}, {DType::i64}));
  EXPECT_EQ(words.decode(indices), (Texts{"a", "<unk>", "c"}));
  EXPECT_EQ(words.encode({"a", "a"}, {.length = 1}).numel(), 1);
  EXPECT_EQ(Vocabulary::from_texts({"a a b"}, {.min_count = 2}).size(), 3);
}

TEST(Text, ImdbLeavesOutUnlabelledReviews) {
  const TemporaryFolder folder;
  for (const char* name : {"train/neg/1.txt", "train/Pos/2.TXT", "train/unsup/3.txt", "test/neg/4.txt"})
    folder.write(std::string("aclImdb/") + name,
                 "\xef\xbb\xbf"
                 "a<br />b");
  EXPECT_REFUSED(imdb(folder.path()), "has no folder \"pos\"");
  folder.write("aclImdb/test/pos/5.txt", "c");
  const Reviews reviews = imdb(folder.path());
  EXPECT_EQ(reviews.train.texts, (Texts{"a\nb", "a\nb"}));
  EXPECT_MATCHES(reviews.test.labels, arange(2));
  EXPECT_REFUSED(imdb(folder.path(), {.max_bytes = 20}), "max_bytes");
}

TEST(Text, LoadsWithPlainLineEndsAndBecomesCodePoints) {
  const TemporaryFolder folder;
  const std::string text = datasets::load_text(folder.write("a", "\xef\xbb\xbfé\r\n😀\r"));
  EXPECT_EQ(text, "é\n😀\n");
  EXPECT_MATCHES(datasets::to_code_points(text), tensor({0xe9, 10, 0x1f600, 10}));
  EXPECT_EQ(datasets::from_code_points(datasets::to_code_points(text)), text);
  EXPECT_REFUSED(datasets::to_code_points("\xe9"), "not UTF-8");
  EXPECT_REFUSED(datasets::from_code_points(tensor({0xd800})), "no character");
}

}  // namespace
}  // namespace ebb::test
