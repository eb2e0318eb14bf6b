"""Ebb's ids and texts are those of the package `tokenizers`. EBB_ALL_CHARACTERS=1 tries every character."""

import json
import os
import random
import tempfile
import unicodedata
import unittest
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from support import Ebb, RefusedError
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as n
from tokenizers import pre_tokenizers as p

ALPHABETS = [
    "abcdefghijklmnopqrstuvwxyz", "etaoin", "aaab", "ETAOINSHR", "0123456789", "éèñüßøçÅİıǅſ", "приветмирЁй",
    "αβγςΣΩά", "مرحبابالعالمً", "שָׁלוֹם", "नमस्तेदुनिया", "สวัสดีน้ำ", "你好世界𠀀\U0002f800", "こんにちはカﾞｶがー",
    "한국어\u1100\u1161\u11a8\u11a7", "٣४Ⅷ½²①", "!?.,;:'\"-_()[]<>$+^`|~", "¿«»—…、。’", "ﬁ™㎒Ａａ\u212b",
    "\u0301\u0323\u0308\u0345\u200d\u200b\u00ad\ufe0f", "\x00\x01\x1c\x7f\ufeff\ufffd\ue000\U0010ffff",
]
SPACES = [" "] * 12 + ["", "", "  ", "   ", "\n", "\n\n", "\r\n", "\t", " \n ", "\x0b", "\x0c", "\x85", "\xa0",
                       "\u1680", "\u180e", "\u2003", "\u2028", "\u202f", "\u3000", "▁"]
PHRASES = ["😀", "👩‍👩‍👧‍👦", "👍🏽", "🇩🇪🇫🇷", "❤️", "🫠", "1️⃣",
           "don't", "I'LL", "we 've", "do not", "the", "Hello", "##s", "3.14", "<s>", "</s>", "<mask>", "[MASK]",
           "[CLS]", "<|endoftext|>", "<|im_start|>", "<unk>", "<0x41>", "Word", "tag", "tags", "<extra_id_1>", "<a",
           "<a>", "<a><b>"]
ADDED = [AddedToken("<mask>", lstrip=True, special=True), AddedToken("<a>", rstrip=True, normalized=False),
         AddedToken("<a><b>", normalized=False), AddedToken("Word", single_word=True), AddedToken("tag")]
LLAMA3 = (r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
          r"|\s+(?!\S)|\s+")
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
SPECIAL = ["<unk>", "<s>", "</s>", "<pad>"]
PUBLIC = ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2", "FacebookAI/roberta-base",
          "google-t5/t5-small", "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-multilingual-cased"]
ALL_CHARACTERS = bool(os.environ.get("EBB_ALL_CHARACTERS"))
# Those of Unicode 14, which is as far as Debian 12's PCRE2 goes. Python 3.11 has that version too.
CHARACTERS = [point for point in range(0xf0010) if unicodedata.category(chr(point)) not in ("Cn", "Cs")]


def texts(seed, count):
    rng = random.Random(seed)

    def word():
        if rng.random() < 0.2:
            return rng.choice(PHRASES)
        return "".join(rng.choices(rng.choice(ALPHABETS[:4] + ALPHABETS), k=rng.randint(1, 8)))

    def text():
        return "".join(rng.choice(SPACES) + word() for _ in range(rng.randint(0, 10))) + rng.choice(SPACES + [""] * 20)
    return [text() for _ in range(count)]


def trained(kind, normalizer=None, pre_tokenizer=None, decoder=None, processor=None, falls_back=False, **options):
    model, trainer = {
        "bpe": (models.BPE, trainers.BpeTrainer), "word_piece": (models.WordPiece, trainers.WordPieceTrainer),
        "unigram": (models.Unigram, trainers.UnigramTrainer)}[kind]
    tokenizer = Tokenizer(model())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.decoder, tokenizer.post_processor = decoder, processor
    affixes = {key: options[key] for key in ("continuing_subword_prefix", "end_of_word_suffix") if key in options}
    tokenizer.train_from_iterator(texts(0, 150), trainer(
        vocab_size=900, special_tokens=SPECIAL + (BYTES if falls_back else []), show_progress=False,
        **({"unk_token": "<unk>"} if kind == "unigram" else {"limit_alphabet": 150}), **affixes))
    file = json.loads(tokenizer.to_str())
    file["added_tokens"] = file["added_tokens"][:len(SPECIAL)]
    file["model"] |= options | ({} if kind == "unigram" else {"unk_token": "<unk>"})
    if falls_back:
        file["model"]["byte_fallback"] = True
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.add_tokens(ADDED)
    return tokenizer


def families():
    bytes_only = p.ByteLevel(add_prefix_space=False, use_regex=False)
    template = processors.TemplateProcessing("<s> $A", "<s> $A </s>:1 $B:1", [("<s>", 1), ("</s>", 2)])
    llama2 = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(),
                                decoders.Strip(" ", 1, 0)])
    yield "roberta", trained("bpe", None, p.ByteLevel(), decoders.ByteLevel(),
                             processors.RobertaProcessing(("</s>", 2), ("<s>", 1)))
    yield "llama3 and qwen", trained("bpe", n.NFC(), p.Sequence([p.Split(Regex(LLAMA3), "isolated"), bytes_only]),
                                     decoders.ByteLevel(), processors.Sequence([processors.ByteLevel(), template]),
                                     ignore_merges=True)
    yield "llama2", trained("bpe", n.Sequence([n.Prepend("▁"), n.Replace(" ", "▁")]), None, llama2, template, True,
                            fuse_unk=True)
    yield "mistral", trained("bpe", None, p.Metaspace(prepend_scheme="first", split=False), llama2, template, True)
    yield "bert", trained("word_piece", n.BertNormalizer(), p.BertPreTokenizer(), decoders.WordPiece(),
                          processors.BertProcessing(("</s>", 2), ("<s>", 1)))
    yield "affixes", trained("bpe", n.Sequence([n.NFD(), n.StripAccents(), n.Lowercase()]), p.Whitespace(),
                             continuing_subword_prefix="##", end_of_word_suffix="</w>")
    yield "bloom", trained("bpe", None, p.Sequence([p.Split(Regex(r" ?[^(\s|[.,!?…。，、])]+"), "isolated"),
                                                    p.Split(Regex(r"\p{Han}+|^\d|\S$"), "isolated"), bytes_only]))
    yield "fused unknowns", trained("bpe", n.NFKD(), p.Sequence([p.Digits(), p.Punctuation()]), fuse_unk=True)
    yield "albert", trained("unigram", n.Sequence([n.Nmt(), n.NFKC(), n.Replace(Regex(" {2,}"), " "), n.Strip()]),
                            p.Metaspace(), decoders.Metaspace(), template)
    yield "unigram bytes", trained("unigram", None, p.Metaspace(prepend_scheme="never"), llama2, None, True)
    for behavior in ("removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"):
        splits = [p.Split(" ", behavior), p.Split(Regex(r"\p{Ll}|e*"), behavior, invert=True),
                  p.CharDelimiterSplit("1")]
        yield behavior, trained("word_piece", None, p.Sequence(splits), decoders.WordPiece(cleanup=False))


class Tokenizers(unittest.TestCase):
    def setUp(self):
        self.ebb = self.enterContext(Ebb())
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "tokenizer.json"

    def load(self, text):
        self.path.write_text(text)
        return self.ebb("load_tokenizer", path=self.path)

    def check_encoding(self, tokenizer, samples):
        got = self.ebb("encode", texts=samples)
        for text, ids, wanted in zip(samples, got, tokenizer.encode_batch_fast(samples), strict=True):
            if ids != wanted.ids:
                self.assertEqual([*map(tokenizer.id_to_token, ids)][:200],
                                 [*map(tokenizer.id_to_token, wanted.ids)][:200], ascii(text[:200]))
                self.fail(f"the ids differ late in {text[:20]!a}")
        return got

    def check_decoding(self, tokenizer, sequences):
        rng = random.Random(2)
        sequences += [rng.choices(range(min(tokenizer.get_vocab_size() + 2, 1000)), k=12) for _ in range(100)]
        for skips in (True, False):
            answers = self.ebb("decode", ids=sequences, skip_special_tokens=skips)
            for ids, answer in zip(sequences, answers, strict=True):
                self.assertEqual(answer["text"], tokenizer.decode(ids, skips), ids)
                self.assertEqual("".join(answer["pieces"]), answer["text"])

    def check_batches(self, tokenizer, pad):
        first, second = texts(3, 12), texts(4, 12)
        for left, special, pairs, length in [(False, True, [], 9), (True, False, second, 15), (False, True, second, 24),
                                             (True, True, second, 500)]:
            tokenizer.enable_padding(pad_id=pad, direction="left" if left else "right")
            tokenizer.enable_truncation(length)
            tokenizer.encode_special_tokens = left
            wanted = tokenizer.encode_batch(list(zip(first, pairs, strict=True)) if pairs else first,
                                            add_special_tokens=special)
            got = self.ebb("encode_batch", texts=first, pairs=pairs, left=left, add_special_tokens=special,
                           max_length=length, split_special_tokens=left)
            for name, rows in got.items():
                self.assertEqual(rows, [getattr(encoding, name) for encoding in wanted], name)

    def check(self, text):
        loaded = self.load(text)
        tokenizer = Tokenizer.from_str(text)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.assertEqual(loaded["size"], max(tokenizer.get_vocab().values()) + 1)
        sequences = self.check_encoding(tokenizer, texts(1, 5000 if ALL_CHARACTERS else 250))
        chosen = CHARACTERS if ALL_CHARACTERS else random.Random(5).sample(CHARACTERS[:30_000], 400)
        self.check_encoding(tokenizer, [f"a{chr(point)}b {chr(point)}\u0301\u0323" for point in chosen])
        self.check_decoding(tokenizer, sequences[:100])
        self.check_batches(tokenizer, loaded["pad"])

    def test_families(self):
        for name, tokenizer in families():
            with self.subTest(name):
                self.check(tokenizer.to_str())

    def test_public_models(self):
        for name in PUBLIC:
            with self.subTest(name):
                try:
                    path = hf_hub_download(name, "tokenizer.json")
                except (LocalEntryNotFoundError, OSError) as error:
                    self.skipTest(f"{name} cannot be fetched: {error}")
                self.check(Path(path).read_text())

    def test_long_words(self):
        words = [unit * (40_000 // len(unit)) + "x" for unit in ("a", "ab", " ", "\u0301\u0323", "<a>")]
        for name, tokenizer in families():
            if name in ("llama3 and qwen", "llama2", "bert", "albert"):
                with self.subTest(name):
                    self.load(tokenizer.to_str())
                    self.check_encoding(tokenizer, words)

    def test_refusals(self):
        base = json.loads(next(families())[1].to_str())
        for part, value, cause in [
            ("normalizer", {"type": "Novel"}, "normalizer Novel"),
            ("pre_tokenizer", {"type": "UnicodeScripts"}, "pre-tokenizer UnicodeScripts"),
            ("post_processor", {"type": "Novel"}, "post-processor Novel"),
            ("decoder", {"type": "CTC"}, "decoder CTC"),
            ("model", base["model"] | {"type": "WordLevel"}, "model WordLevel"),
            ("model", base["model"] | {"dropout": 0.1}, "dropout = 0.1"),
            ("model", base["model"] | {"merges": [["no", "pair"]]}, "the vocabulary lacks"),
            ("model", base["model"] | {"vocab": {"a": 2**40}}, "id must be"),
            ("model", base["model"] | {"vocab": {"a": "b"}}, "unexpected form"),
            ("normalizer", {"type": "Precompiled", "precompiled_charsmap": "AAAAAAAA"}, "damaged"),
            ("pre_tokenizer", {"type": "Split", "pattern": {"Regex": "("}}, "is not valid"),
            *(("pre_tokenizer", {"type": "Split", "pattern": {"Regex": regex}}, "in a regular expression")
              for regex in (r"\h", "[a&&b]", "[a[^b]]", "a{1,2}+", "(?m).", "a{,2}")),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(RefusedError, cause):
                self.load(json.dumps(base | {part: value}))
        for text, cause in [("{", "not JSON"), ("[]", "JSON object"), ("[" * 10**5 + "]" * 10**5, "nested too deeply")]:
            with self.subTest(cause), self.assertRaisesRegex(RefusedError, cause):
                self.load(text)
        self.load(json.dumps(base | {"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a|aa)+$"}}}))
        with self.assertRaisesRegex(RefusedError, "has failed"):
            self.ebb("encode", texts=["a" * 100 + "b"])
