#pragma once

// Takes a captured step's arguments and results apart, and puts them together again.

#include <cstring>
#include <ebb/tensor/tensor.hpp>
#include <tuple>
#include <utility>

namespace ebb::detail {

template <class T, template <class...> class Template>
inline constexpr bool kIsInstance = false;
template <template <class...> class Template, class... Parts>
inline constexpr bool kIsInstance<Template<Parts...>, Template> = true;

template <class T>
inline constexpr bool kIsTensor = std::same_as<T, Tensor> || std::same_as<T, IndexedTensor>;

template <class T>
concept BundledNumber = (std::is_arithmetic_v<T> || std::is_enum_v<T>) && sizeof(T) <= sizeof(int64_t);

template <class T>
inline constexpr bool kIsArray = false;
template <class Part, size_t kSize>
inline constexpr bool kIsArray<std::array<Part, kSize>> = true;

template <class T>
inline constexpr bool kIsTuple = false;
template <class... Parts>
inline constexpr bool kIsTuple<std::tuple<Parts...>> = !(std::is_reference_v<Parts> || ...);
template <class First, class Second>
inline constexpr bool kIsTuple<std::pair<First, Second>> = kIsTuple<std::tuple<First, Second>>;

/// Converts to a member of `Struct`, but to no base of it, and to no union, which may have no name.
template <class Struct, size_t>
struct AnyMember {
  template <class T>
    requires(!std::is_base_of_v<T, Struct> && !std::is_union_v<T>)
  operator T() const;
};

inline constexpr size_t kMostMembers = 6;

/// Of a plain struct, or else 0. Parentheses do not look into an array or a base, as braces do.
template <class T, size_t... kMembers>
constexpr size_t member_count() {
  constexpr size_t kCount = sizeof...(kMembers);
  if constexpr (!std::is_aggregate_v<T> || !std::is_class_v<T> || kCount > kMostMembers) {
    return 0;
  } else if constexpr (requires { T{AnyMember<T, kMembers>()..., AnyMember<T, kCount>()}; }) {
    return member_count<T, kMembers..., kCount>();
  } else {
    return std::is_constructible_v<T, AnyMember<T, kMembers>...> && std::default_initializable<T> ? kCount : 0;
  }
}

/// Structured bindings do not give the members of a struct with a std::tuple_size. Such a struct must list them.
template <class T>
concept ListsMembers = requires(const T& whole) { bundled_members(whole); };

template <class T>
concept Composite =
    kIsTuple<T> || ListsMembers<T> || (member_count<T>() > 0 && !requires { std::tuple_size<T>::value; });

/// Returns `f(members...)`.
template <Composite T, class F>
auto with_members(const T& whole, const F& f) {
  if constexpr (kIsTuple<T>) {
    return std::apply(f, whole);
  } else if constexpr (ListsMembers<T>) {
    return std::apply(f, bundled_members(whole));
  } else if constexpr (member_count<T>() == 1) {
    const auto& [a] = whole;
    return f(a);
  } else if constexpr (member_count<T>() == 2) {
    const auto& [a, b] = whole;
    return f(a, b);
  } else if constexpr (member_count<T>() == 3) {
    const auto& [a, b, c] = whole;
    return f(a, b, c);
  } else if constexpr (member_count<T>() == 4) {
    const auto& [a, b, c, d] = whole;
    return f(a, b, c, d);
  } else if constexpr (member_count<T>() == 5) {
    const auto& [a, b, c, d, e] = whole;
    return f(a, b, c, d, e);
  } else {
    const auto& [a, b, c, d, e, g] = whole;
    return f(a, b, c, d, e, g);
  }
}

template <class... Members>
struct MemberTypes {};

struct TypesOf {
  template <class... Members>
  MemberTypes<Members...> operator()(const Members&... /*members*/) const {
    return {};
  }
};

template <class T>
using MembersOf = decltype(with_members(std::declval<const T&>(), TypesOf()));

/// The depth ends the search in a type that contains itself.
template <class T, int kDepth = 8>
constexpr bool is_bundled() {
  if constexpr (kIsTensor<T> || BundledNumber<T>) {
    return true;
  } else if constexpr (kDepth == 0 || !requires { sizeof(T); }) {
    return false;
  } else if constexpr ((kIsArray<T> || kIsInstance<T, std::vector> || kIsInstance<T, std::optional>)) {
    return is_bundled<typename T::value_type, kDepth - 1>();
  } else if constexpr (Composite<T>) {
    return []<class... Members>(MemberTypes<Members...>) {
      return (is_bundled<Members, kDepth - 1>() && ...) && requires { T{std::declval<Members>()...}; };
    }(MembersOf<T>());
  } else {
    return false;
  }
}

/// Tensors and numbers, in any nesting of vectors, arrays, pairs, tuples, optionals and plain structs.
template <class T>
concept Bundled = is_bundled<T>();

/// The tensors in some values, and their numbers, among which is the length of each container.
struct Bundle {
  /// A value that is not Bundled adds nothing.
  template <class T>
  void add(const T& value) {
    if constexpr (kIsTensor<T>) {
      tensors.push_back(value);
    } else if constexpr (BundledNumber<T>) {
      const std::remove_cv_t<T> number = value;
      if (takes_numbers) std::memcpy(&numbers.emplace_back(), &number, sizeof(T));
    } else if constexpr (Bundled<T> && (kIsInstance<T, std::vector> || kIsArray<T>)) {
      if (BundledNumber<typename T::value_type> && !takes_numbers) return;
      add(value.size());
      for (const typename T::value_type& part : value) add(part);
    } else if constexpr (Bundled<T> && kIsInstance<T, std::optional>) {
      add(value.has_value());
      if (value) add(*value);
    } else if constexpr (Bundled<T>) {
      with_members(value, [this](const auto&... members) { (this->add(members), ...); });
    }
  }

  /// The values again, of which T is the only one or a tuple.
  template <class T>
  T as() const {
    return Reader{tensors.data(), numbers.data()}.take<T>();
  }

  void clear() noexcept {
    tensors.clear();
    numbers.clear();
  }

  Tensors tensors;
  std::vector<int64_t> numbers;
  bool takes_numbers = true;  // without which it cannot give the values back

 private:
  struct Reader {
    template <class T>
    T take() {
      if constexpr (kIsTensor<T>) {
        return T(*tensor++);
      } else if constexpr (BundledNumber<T>) {
        T value{};
        std::memcpy(&value, number++, sizeof(T));
        return value;
      } else if constexpr (kIsInstance<T, std::vector>) {
        T parts;
        for (auto left = take<size_t>(); left > 0; --left) parts.push_back(take<typename T::value_type>());
        return parts;
      } else if constexpr (kIsArray<T>) {
        T parts{};
        for (size_t i = 0, count = take<size_t>(); i < count; ++i) parts[i] = take<typename T::value_type>();
        return parts;
      } else if constexpr (kIsInstance<T, std::optional>) {
        return take<bool>() ? T(take<typename T::value_type>()) : T();
      } else {
        return take_members<T>(MembersOf<T>());
      }
    }

    template <class T, class... Members>
    T take_members(MemberTypes<Members...> /*types*/) {
      return T{take<Members>()...};  // braces keep the order
    }

    const Tensor* tensor;
    const int64_t* number;
  };
};

}  // namespace ebb::detail
