#pragma once

#include <concepts>
#include <filesystem>
#include <string>
#include <string_view>

#include "planish/error.hpp"

namespace planish {

/// A path whose text is read as UTF-8, as all of Planish's is. On Windows, `std::filesystem::path` would read
/// it in some code page.
class Path : public std::filesystem::path {
 public:
  // NOLINTBEGIN(google-explicit-constructor): it stands in for either.
  Path() = default;
  Path(std::filesystem::path other) : std::filesystem::path(std::move(other)) {}
  /// Where paths are not bytes, throws `io_error` for text that is not UTF-8.
  template <std::convertible_to<std::string_view> Text>
  Path(const Text& text) : std::filesystem::path(decoded(text)) {}
  // NOLINTEND(google-explicit-constructor)

  template <class Part>
  friend Path operator/(Path folder, const Part& part) {
    folder /= static_cast<const std::filesystem::path&>(Path(part));
    return folder;
  }

 private:
  static std::filesystem::path decoded(std::string_view text) try {
    return std::u8string(text.begin(), text.end());
  } catch (const std::system_error&) {
    throw Error(ErrorCode::io_error, "a path is not valid UTF-8");
  }
};

}  // namespace planish
