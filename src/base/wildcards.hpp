#pragma once

#include <string_view>

namespace planish {

/// As a shell matches `*`, `?` and `[...]`, byte by byte, but a slash is a character like any other.
bool matches_wildcards(std::string_view pattern, std::string_view name);

}  // namespace planish
