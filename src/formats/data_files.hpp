// The files that a model refers to. Their names come from the model, so they are not trusted.
#pragma once

#include <map>
#include <vector>

#include "formats/excerpt.hpp"
#include "formats/source.hpp"

namespace planish {

/// "./a//b" as "a/b". Throws `external_data` if it is absolute or climbs out of its folder.
std::string normalise_location(std::string_view location);

/// The path of the file at a normalised location. Throws `external_data` if it is missing or out of bounds.
std::string find_data_file(const OpenSource& source, const std::string& location);

/// Locations are normalised. Errors are `external_data`.
class DataFiles {
 public:
  /// Those on disk beside the source.
  explicit DataFiles(const OpenSource& source);
  /// What `blobs` gave, and no others.
  explicit DataFiles(std::span<const Blob> blobs);

  /// `in_use` lists every range of this file that the model refers to. The first call takes a snapshot of
  /// those, and the rest of the file is never read.
  Bytes read(const std::string& location, ByteRange range, std::span<const ByteRange> in_use);
  Bytes read_whole(const std::string& location);

  /// What has been read, sorted by location.
  std::vector<Blob> blobs() const;

 private:
  struct DataFile {
    uint64_t size = 0;
    Excerpt excerpt;
  };

  /// Without ranges, all of the file is in use.
  const DataFile& open(const std::string& location, std::span<const ByteRange> in_use);
  DataFile open_stored(const std::string& location, std::span<const ByteRange> in_use) const;

  const OpenSource* source_ = nullptr;
  std::map<std::string, Bytes> stored_;
  std::map<std::string, DataFile> opened_;
};

}  // namespace planish
