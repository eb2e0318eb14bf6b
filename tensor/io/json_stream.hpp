#pragma once

// JSON as a stream of values. A tree of them would take up to 40 times the size of the text.

#include <algorithm>
#include <array>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/files.hpp>
#include <istream>
#include <nlohmann/json.hpp>
#include <span>

namespace ebb::detail {

using Json = nlohmann::json;

/// The keys that lead to a value. That of an array's item is empty.
using JsonPath = std::span<const std::string>;

class JsonStream final : public nlohmann::json_sax<Json>, std::streambuf {
 public:
  /// It gets an object or an array as an empty one, and then its items.
  using Visitor = std::function<void(JsonPath, const Json&)>;

  /// Visits the values in the file's next `bytes`, and tells whether those were JSON.
  static bool visit(InputFile& file, int64_t bytes, const Visitor& visitor) {
    JsonStream stream(file, bytes, visitor);
    std::istream text(&stream);
    return Json::sax_parse(text, &stream);
  }

  bool null() override { return give(nullptr); }
  bool boolean(bool value) override { return give(value); }
  bool number_integer(number_integer_t value) override { return give(value); }
  bool number_unsigned(number_unsigned_t value) override { return give(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return give(value); }
  bool string(string_t& value) override { return give(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return enter(object_); }
  bool start_array(size_t /*size*/) override { return enter(array_); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(string_t& name) override {
    path_.back() = std::move(name);
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return false;
  }

 private:
  JsonStream(InputFile& file, int64_t bytes, const Visitor& visitor) : file_(file), left_(bytes), visitor_(visitor) {}

  int_type underflow() override {
    const int64_t count = std::min(left_, std::ssize(piece_));
    if (count == 0) return traits_type::eof();
    file_.read(piece_.data(), count);
    left_ -= count;
    setg(piece_.data(), piece_.data(), piece_.data() + count);
    return traits_type::to_int_type(piece_[0]);
  }

  bool give(const Json& value) {
    visitor_(path_, value);
    return true;
  }
  bool enter(const Json& container) {
    constexpr size_t kDeepest = 16;
    check(path_.size() < kDeepest, file_.context(), "its JSON is nested too deeply");
    give(container);
    path_.emplace_back();
    return true;
  }
  bool leave() {
    path_.pop_back();
    return true;
  }

  InputFile& file_;
  int64_t left_;
  const Visitor& visitor_;
  std::array<char, 4096> piece_{};
  std::vector<std::string> path_;
  const Json object_ = Json::object();
  const Json array_ = Json::array();
};

}  // namespace ebb::detail
