// The files that a model refers to. Their names come from the model, so they are not trusted.
#pragma once

#include <map>
#include <vector>

#include "formats/source.hpp"

namespace planish {

/// "./a//b" as "a/b". Throws `external_data` if it is absolute or climbs out of its folder.
std::string normalise_location(std::string_view location);

/// The path of the file at a normalised location. Throws `external_data` if it is missing or out of bounds.
std::string find_data_file(const OpenSource& source, const std::string& location);

class DataFiles {
 public:
  /// Those on disk beside the source.
  explicit DataFiles(const OpenSource& source);
  /// These and no others.
  explicit DataFiles(std::span<const Blob> blobs);

  /// The whole file, read once into owned memory. Takes a normalised location.
  const Bytes& get(const std::string& location);

  /// Sorted by name.
  std::vector<Blob> blobs() const;

 private:
  const OpenSource* source_ = nullptr;
  std::map<std::string, Bytes> files_;
};

}  // namespace planish
