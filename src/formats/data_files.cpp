#include "formats/data_files.hpp"

#include <algorithm>
#include <filesystem>

#include "base/fail.hpp"
#include "base/path.hpp"
#include "base/snapshot.hpp"

namespace planish {
namespace {

/// Of two real paths. A folder is inside itself.
bool is_inside(const Path& path, const Path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

// No data file can have such a name, since locations are normalised.
constexpr std::string_view kExcerptPrefix = "./excerpt/";

/// A range past the end is left out here, and refused when its tensor is read.
std::vector<ByteRange> ranges_within(uint64_t size, std::span<const ByteRange> in_use) {
  if (in_use.empty()) return {{0, size}};
  std::vector<ByteRange> ranges(in_use.begin(), in_use.end());
  std::erase_if(ranges, [&](const ByteRange& range) { return !range.lies_within(size); });
  return ranges;
}

template <class Work>
auto as_external_data_error(const Work& work) try {
  return work();
} catch (const Error& error) {
  if (error.code() == ErrorCode::out_of_memory) throw;
  throw_error(ErrorCode::external_data, error.what());
}

}  // namespace

std::string normalise_location(std::string_view location) {
  std::string portable(location);
  std::ranges::replace(portable, '\\', '/');
  std::string path = Path(portable).lexically_normal().generic_string();
  if (portable.empty() || portable.find('\0') != std::string::npos) {
    fail(ErrorCode::external_data, "its external data has no valid location");
  }
  if (path.starts_with('/') || portable.find(":/") == 1 || Path(portable).has_root_name() ||
      (path + "/").starts_with("../")) {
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
  const Path folder = source.data_folder();
  const std::string path = (folder / location).string();
  // The Hugging Face cache makes both the model and its data links, into one folder of blobs.
  const Path home = source.is_data_folder_given() ? folder : Path(os::real_path(source.name()).parent_path());
  Path found = os::real_path(path);
  if (found.empty() && !home.empty()) found = os::real_path(home / location);
  if (found.empty()) {
    fail(ErrorCode::external_data, "the data file {} is missing; it must be copied along with the model",
         path);
  }
  // A link that came in an archive could otherwise draw any private file into an engine.
  if (!source.is_data_folder_given() && !is_inside(found, os::real_path(folder)) && !is_inside(found, home)) {
    fail(ErrorCode::external_data,
         "the data file {} is a link that leaves the model's folder; to allow that, give the data folder",
         path);
  }
  return found.string();
}

DataFiles::DataFiles(const OpenSource& source) : source_(&source) {}

DataFiles::DataFiles(std::span<const Blob> blobs) {
  for (const Blob& blob : blobs) stored_.emplace(blob.name, blob.bytes);
}

const DataFiles::DataFile& DataFiles::open(const std::string& location, std::span<const ByteRange> in_use) {
  if (const auto known = opened_.find(location); known != opened_.end()) return known->second;
  if (source_ == nullptr) return opened_.emplace(location, open_stored(location, in_use)).first->second;
  const std::string path = find_data_file(*source_, location);
  const File file = as_external_data_error([&] { return File(path); });
  refuse_failed_download(location, file.read(0, std::min<uint64_t>(file.size(), kHeadBytes)).view);
  const auto scan = [&](ByteRange range, PieceVisitor visit) {
    as_external_data_error([&] { file.scan(range.offset, range.size, visit); });
  };
  DataFile data{file.size(), Excerpt::take(ranges_within(file.size(), in_use), scan)};
  return opened_.emplace(location, std::move(data)).first->second;
}

DataFiles::DataFile DataFiles::open_stored(const std::string& location,
                                           std::span<const ByteRange> in_use) const {
  if (const auto encoded = stored_.find(text("{}{}", kExcerptPrefix, location)); encoded != stored_.end()) {
    const Excerpt excerpt = Excerpt::decode(snapshot(encoded->second));
    return {excerpt.end(), excerpt};
  }
  const auto whole = stored_.find(location);
  if (whole == stored_.end()) fail(ErrorCode::external_data, "the data file {} is missing", location);
  const Bytes& file = whole->second;
  return {file.size(), Excerpt::take(ranges_within(file.size(), in_use), file)};
}

Bytes DataFiles::read(const std::string& location, ByteRange range, std::span<const ByteRange> in_use) {
  const DataFile& file = open(location, in_use);
  if (std::optional<Bytes> bytes = file.excerpt.find(range)) return *std::move(bytes);
  fail(ErrorCode::external_data,
       "it needs {} bytes at offset {} of {}, which has only {}; that file is cut short, or is another "
       "model's",
       range.size, range.offset, location, file.size);
}

Bytes DataFiles::read_whole(const std::string& location) {
  return read(location, {0, open(location, {}).size}, {});
}

std::vector<Blob> DataFiles::blobs() const {
  std::vector<Blob> result;
  for (const auto& [location, file] : opened_) {
    result.push_back(
        {text("{}{}", file.excerpt.is_plain() ? "" : kExcerptPrefix, location), file.excerpt.bytes()});
  }
  return result;
}

}  // namespace planish
