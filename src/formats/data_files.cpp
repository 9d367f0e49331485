#include "formats/data_files.hpp"

#include <algorithm>
#include <filesystem>

#include "base/fail.hpp"

namespace planish {
namespace {

namespace fs = std::filesystem;

/// With every link followed; empty if there is no such file.
fs::path real_path(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

Bytes read_data_file(const std::string& path) {
  try {
    return File(path).read();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    throw_error(ErrorCode::external_data, error.what());
  }
}

}  // namespace

std::string normalise_location(std::string_view location) {
  std::string portable(location);
  std::ranges::replace(portable, '\\', '/');
  const fs::path path = fs::path(portable).lexically_normal();
  if (path.empty() || portable.find('\0') != std::string::npos) {
    fail(ErrorCode::external_data, "its external data has no valid location");
  }
  if (path.has_root_path() || portable.find(":/") == 1 || *path.begin() == "..") {
    fail(ErrorCode::external_data, "the location {} is outside the model's folder", location);
  }
  return path.generic_string();
}

std::string find_data_file(const OpenSource& source, const std::string& location) {
  if (source.data_folder().empty()) {
    fail(ErrorCode::external_data,
         "the model keeps weights in the file {}; read it from a path, or give the folder of its data",
         location);
  }
  const fs::path folder = source.data_folder();
  // The Hugging Face cache makes both the model and its data links, into one folder of blobs.
  const fs::path home = source.is_data_folder_given() ? folder : real_path(source.name()).parent_path();
  fs::path found = real_path(folder / location);
  if (found.empty() && !home.empty()) found = real_path(home / location);
  if (found.empty()) {
    fail(ErrorCode::external_data, "the data file {} is missing; it must be copied along with the model",
         (folder / location).string());
  }
  // A link that came in an archive could otherwise draw any private file into an engine.
  if (!source.is_data_folder_given() && !is_inside(found, real_path(folder)) && !is_inside(found, home)) {
    fail(ErrorCode::external_data,
         "the data file {} is a link that leaves the model's folder; to allow that, give the data folder",
         (folder / location).string());
  }
  return found.string();
}

DataFiles::DataFiles(const OpenSource& source) : source_(&source) {}

DataFiles::DataFiles(std::span<const Blob> blobs) {
  for (const Blob& blob : blobs) files_.emplace(blob.name, blob.bytes);
}

const Bytes& DataFiles::get(const std::string& location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second;
  if (source_ == nullptr) fail(ErrorCode::external_data, "the data file {} is missing", location);
  const Bytes bytes = read_data_file(find_data_file(*source_, location));
  refuse_failed_download(location, bytes.view);
  return files_[location] = bytes;
}

std::vector<Blob> DataFiles::blobs() const {
  std::vector<Blob> result;
  for (const auto& [name, bytes] : files_) result.push_back({name, bytes});
  return result;
}

}  // namespace planish
