#include "formats/data_files.hpp"

#include <algorithm>
#include <filesystem>

#include "base/fail.hpp"
#include "base/folders.hpp"

namespace planish {
namespace {

/// Of two real paths. A folder is inside itself.
bool is_inside(const std::string& path, const std::string& folder) {
  return !folder.empty() && join_path(path, "").starts_with(join_path(folder, ""));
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
  std::string path = tidy_path(portable);
  if (portable.empty() || portable.find('\0') != std::string::npos) {
    fail(ErrorCode::external_data, "its external data has no valid location");
  }
  if (path.starts_with('/') || portable.find(":/") == 1 || (path + "/").starts_with("../")) {
    fail(ErrorCode::external_data, "the location {} is outside the model's folder", location);
  }
  return path;
}

std::string find_data_file(const OpenSource& source, const std::string& location) {
  if (source.data_folder().empty()) {
    fail(ErrorCode::external_data,
         "the model keeps weights in the file {}; read it from a path, or give the folder of its data",
         location);
  }
  const std::string& folder = source.data_folder();
  const std::string path = join_path(folder, location);
  // The Hugging Face cache makes both the model and its data links, into one folder of blobs.
  const std::string home = source.is_data_folder_given()
                               ? folder
                               : std::filesystem::path(real_path(source.name())).parent_path().string();
  std::string found = real_path(path);
  if (found.empty() && !home.empty()) found = real_path(join_path(home, location));
  if (found.empty()) {
    fail(ErrorCode::external_data, "the data file {} is missing; it must be copied along with the model",
         path);
  }
  // A link that came in an archive could otherwise draw any private file into an engine.
  if (!source.is_data_folder_given() && !is_inside(found, real_path(folder)) && !is_inside(found, home)) {
    fail(ErrorCode::external_data,
         "the data file {} is a link that leaves the model's folder; to allow that, give the data folder",
         path);
  }
  return found;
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
