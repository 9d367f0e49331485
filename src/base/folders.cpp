#include "base/folders.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <ftw.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include "base/fail.hpp"

namespace planish {
namespace {

constexpr int kMostOpenFolders = 16;

struct CloseFolder {
  void operator()(DIR* folder) const { closedir(folder); }
};

void add_entries(const std::string& root, const std::string& prefix, std::vector<FolderEntry>& entries) {
  const std::string path = prefix.empty() ? root : join_path(root, prefix);
  const std::unique_ptr<DIR, CloseFolder> folder(opendir(c_path(path)));
  if (!folder) fail_on_path("list", path);
  for (errno = 0; const dirent* const entry = readdir(folder.get()); errno = 0) {
    const std::string name = entry->d_name;
    if (name == "." || name == "..") continue;
    const auto is = [&](mode_t kind, int flags) {
      struct stat status{};
      return fstatat(dirfd(folder.get()), name.c_str(), &status, flags) == 0 &&
             (status.st_mode & S_IFMT) == kind;
    };
    entries.push_back({prefix + name, is(S_IFDIR, 0), is(S_IFLNK, AT_SYMLINK_NOFOLLOW)});
  }
  if (errno != 0) fail_on_path("list", path);
}

}  // namespace

const char* c_path(const std::string& path) {
  if (path.find('\0') != std::string::npos) fail(ErrorCode::io_error, "a path cannot hold a NUL character");
  return path.c_str();
}

void fail_on_path(std::string_view action, const std::string& path, int cause) {
  ErrorCode code = ErrorCode::io_error;
  if (cause == ENOENT || cause == ENOTDIR) code = ErrorCode::file_not_found;
  if (cause == EISDIR) code = ErrorCode::is_a_directory;
  if (cause == EEXIST) code = ErrorCode::file_exists;
  if (cause == ENOMEM) code = ErrorCode::out_of_memory;
  fail(code, "cannot {} {}: {}", action, path, std::generic_category().message(cause));
}

std::string join_path(std::string_view folder, std::string_view name) {
  return text("{}{}{}", folder, folder.empty() || folder.ends_with('/') ? "" : "/", name);
}

SplitPath split_path(std::string_view path) {
  const size_t name_start = path.rfind('/') + 1;
  return {std::string(path.substr(0, name_start)), std::string(path.substr(name_start))};
}

std::string tidy_path(std::string_view path) {
  const bool is_absolute = path.starts_with('/');
  std::vector<std::string_view> names;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name == ".." && !names.empty() && names.back() != "..") {
      names.pop_back();
    } else if (!name.empty() && name != "." && (name != ".." || !is_absolute)) {
      names.push_back(name);
    }
  }
  if (names.empty() && !is_absolute) return ".";
  return fmt::format("{}{}", is_absolute ? "/" : "", fmt::join(names, "/"));
}

std::string real_path(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::canonical(c_path(path), ignored).string();
}

std::vector<FolderEntry> list_folder(const std::string& folder, FunctionRef<bool(const std::string&)> enter) {
  std::vector<FolderEntry> entries;
  add_entries(folder, "", entries);
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].is_folder && !entries[i].is_link && enter(entries[i].path))
      add_entries(folder, entries[i].path + "/", entries);
  }
  std::ranges::sort(entries, {}, &FolderEntry::path);
  return entries;
}

void remove_tree(const std::string& path) noexcept {
  const auto remove_one = [](const char* name, const struct stat*, int, FTW*) {
    std::ignore = std::remove(name);
    return 0;
  };
  nftw(path.c_str(), remove_one, kMostOpenFolders, FTW_DEPTH | FTW_PHYS);
}

}  // namespace planish
