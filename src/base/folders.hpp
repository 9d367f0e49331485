// Paths and folders. If an allocation fails, libstdc++ 12's `std::filesystem` crashes in listing or removing
// a folder, and in joining onto a path that ends in a slash; so those are done here.
#pragma once

#include <cerrno>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.hpp"

namespace planish {

/// The path as the operating system takes it. Throws `io_error` for a NUL, which would end it early.
const char* c_path(const std::string& path);

/// Throws `file_not_found`, `is_a_directory`, `file_exists`, `out_of_memory` or `io_error`, as the `errno`
/// suggests.
[[noreturn]] void fail_on_path(std::string_view action, const std::string& path, int cause = errno);

/// With one slash between them.
std::string join_path(std::string_view folder, std::string_view name);

struct SplitPath {
  /// With its last slash; empty for a bare name.
  std::string folder;
  std::string name;
};

SplitPath split_path(std::string_view path);

/// Without "." and repeated slashes, and with ".." only at the start: "a//b/../c/" gives "a/c". What
/// leads nowhere gives ".".
std::string tidy_path(std::string_view path);

/// Absolute, with every link followed; empty if there is no such file.
std::string real_path(const std::string& path);

struct FolderEntry {
  /// From the listed folder.
  std::string path;
  /// A link to a folder is both, and is not entered.
  bool is_folder = false;
  bool is_link = false;
};

/// What is in a folder, and in those below it that `enter` accepts, in the order of the paths.
std::vector<FolderEntry> list_folder(const std::string& folder, FunctionRef<bool(const std::string&)> enter);

inline std::vector<FolderEntry> list_folder(const std::string& folder) {
  return list_folder(folder, [](const std::string&) { return false; });
}

inline std::vector<FolderEntry> list_tree(const std::string& folder) {
  return list_folder(folder, [](const std::string&) { return true; });
}

/// Removes as much as it can, without following links.
void remove_tree(const std::string& path) noexcept;

}  // namespace planish
