#pragma once

#include <tuple>

/// Lists a struct's members, in order, for code that visits them all. It fails to compile if one is missing.
#define PLANISH_FIELDS(...)        \
  static auto fields(auto& self) { \
    auto& [__VA_ARGS__] = self;    \
    return std::tie(__VA_ARGS__);  \
  }
