// Formatted errors and log messages. Element types, shapes and dimensions can be passed as they are.
#pragma once

#include <fmt/format.h>

#include <new>
#include <string>
#include <type_traits>

#include "planish/error.hpp"
#include "planish/tensor.hpp"

namespace planish {

namespace detail {

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (!std::is_arithmetic_v<T> && requires { to_string(value); }) {
    return to_string(value);
  } else {
    return value;
  }
}

template <class... Args>
using FormatString = fmt::format_string<decltype(printable(std::declval<const Args&>()))...>;

}  // namespace detail

template <class... Args>
std::string text(detail::FormatString<Args...> pattern, const Args&... args) {
  return fmt::format(pattern, detail::printable(args)...);
}

[[noreturn]] void throw_error(ErrorCode code, const std::string& message);

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, detail::FormatString<Args...> pattern,
                                                 const Args&... args) {
  throw_error(code, text<Args...>(pattern, args...));
}

/// For shape rules and kernels: the caller adds which node it was.
template <class... Args>
void require(bool condition, detail::FormatString<Args...> pattern, const Args&... args) {
  if (!condition) fail<Args...>(ErrorCode::invalid_node, pattern, args...);
}

/// Keeps the promise that every failure is an `Error`.
template <class Work>
auto checking_memory(const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw Error(ErrorCode::out_of_memory, "out of memory");
  }
}

}  // namespace planish
