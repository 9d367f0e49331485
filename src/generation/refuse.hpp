#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planish/error.hpp"

namespace planish::generation {

template <class... Args>
[[noreturn]] void refuse(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace planish::generation
