#include <algorithm>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/shape.hpp>

namespace ebb {

void IntList::insert(int64_t index, int64_t value) {
  if (index < 0 || index > size_) fail_index(index);
  push_back(value);
  std::rotate(begin() + index, end() - 1, end());
}

void IntList::erase(int64_t index) {
  int64_t* erased = &(*this)[index];
  *erased = 0;
  std::rotate(erased, erased + 1, end());
  --size_;
}

void IntList::fail_full() { detail::fail("shape", "a tensor has at most ", kMaxRank, " dimensions"); }

void IntList::fail_index(int64_t index) const {
  detail::fail("shape", "dimension ", index, " is out of range for ", *this);
}

std::string to_string(const IntList& list) {
  std::string text = "[";
  for (const int64_t value : list) text += (text.size() > 1 ? ", " : "") + std::to_string(value);
  return text + "]";
}

}  // namespace ebb
