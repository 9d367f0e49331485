#include "destination.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "os/os.hpp"
#include "planish/error.hpp"
#include "planish/path.hpp"

namespace planish::cli {
namespace {

// File systems allow 255 bytes, and a number and a suffix may follow.
constexpr size_t kLongestStem = 200;

/// A name from a model must not lead out of the folder, or make a hidden file.
std::string safe_stem(std::string name) {
  if (name.size() > kLongestStem) {
    size_t end = kLongestStem;
    while (end > 0 && (name[end] & 0xC0) == 0x80) --end;
    name.resize(end);
  }
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < 0x20 || c == 0x7F || c == '/' || c == '\\'; }, '_');
  if (name.empty() || name.front() == '.') name.replace(0, 1, "_");
  return storable_stem(name);
}

}  // namespace

void Destination::declare(Options& options) {
  options.flag("-f,--force", "Replace files that exist", [this] { force_ = true; });
}

void Destination::check(const std::string& path) const {
  if (path == "-" || path == "/dev/stdout")
    refuse("the report goes to standard output; name a file for the result");
  std::error_code unreadable;
  if (!force_ && std::filesystem::is_regular_file(Path(path), unreadable)) {
    throw Error(ErrorCode::file_exists, fmt::format("{} exists; pass --force to replace it", path));
  }
}

void Destination::write(const std::string& path, std::span<const std::byte> bytes) const {
  save_bytes(path, bytes, force_);
}

void Destination::write(const std::string& path, const std::string& text) const {
  write(path, std::as_bytes(std::span(text)));
}

void Destination::write(const std::string& folder, const std::vector<FileContent>& files,
                        const std::vector<std::string>& obsolete) const {
  for (const FileContent& file : files) check(path_in(folder, file.name));
  for (const std::string& name : obsolete) check(path_in(folder, name));
  std::error_code error;
  std::filesystem::create_directories(Path(folder), error);
  if (error)
    throw Error(ErrorCode::io_error, fmt::format("cannot make the folder {}: {}", folder, error.message()));
  save_files(folder, files, obsolete, force_);
}

std::string path_in(const std::string& folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", name);
}

std::vector<std::string> file_stems(const std::vector<std::string>& names) {
  const std::set<std::string> own_names(names.begin(), names.end());
  std::set<std::string> taken;
  std::vector<std::string> stems;
  for (const std::string& name : names) {
    const std::string wanted = safe_stem(name);
    std::string stem = wanted;
    for (int copy = 2;
         (stem != name && own_names.contains(stem)) || !taken.insert(file_identity(stem)).second; ++copy) {
      stem = fmt::format("{}_{}", wanted, copy);
    }
    stems.push_back(stem);
  }
  return stems;
}

}  // namespace planish::cli
