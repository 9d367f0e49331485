// Turning the failures of `std::filesystem` and of the system into errors that name a path.
#pragma once

#include <filesystem>
#include <string_view>

#include "planish/path.hpp"

namespace planish {

namespace fs = std::filesystem;

/// Throws `io_error` for a NUL, which would end the path early for the operating system.
Path checked_path(Path path);

/// Throws `file_not_found`, `is_a_directory`, `file_exists`, `out_of_memory` or `io_error`, as the cause
/// suggests.
[[noreturn]] void fail_on_path(std::string_view action, const Path& path, std::error_code cause);

[[noreturn]] inline void fail_on_path(std::string_view action, const Path& path, std::errc cause) {
  fail_on_path(action, path, std::make_error_code(cause));
}

/// Runs `work`, and reports a failure of `std::filesystem` in it as one to do `action` to `path`.
template <class Work>
auto acting_on_path(std::string_view action, const Path& path, const Work& work) try {
  checked_path(path);
  return work();
} catch (const fs::filesystem_error& error) {
  fail_on_path(action, path, error.code());
}

}  // namespace planish
