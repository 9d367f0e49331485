#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace planish {

/// The kinds of file that Planish reads. They are told apart by content, never by suffix.
enum class Format : uint8_t { onnx, engine, nnef, epcontext };

/// The enumerator's name: "onnx".
std::string_view to_string(Format format);

/// Where a model or an engine comes from: a path, bytes or a stream. Copies are cheap, and each can be read
/// any number of times.
class Source {
 public:
  // NOLINTBEGIN(google-explicit-constructor): `parse("model.onnx")` is the point.

  /// A path. A file is opened when it is needed; a pipe can be read only once, and so is read here.
  Source(std::string path);
  Source(const char* path) : Source(std::string(path)) {}
  Source(std::string_view path) : Source(std::string(path)) {}
  /// A `std::filesystem::path`.
  template <class Path>
    requires requires(const Path& path) { path.parent_path().string(); }
  Source(const Path& path) : Source(path.string()) {}

  /// Copies the bytes.
  Source(std::span<const std::byte> bytes);
  /// Keeps the vector.
  Source(std::vector<std::byte> bytes);
  /// Shares the bytes, which must stay unchanged for as long as `owner` lives. Networks and engines hold on
  /// to the owner until they have a copy of their own. With no owner they make none, and the bytes must
  /// outlive them.
  Source(std::span<const std::byte> bytes, std::shared_ptr<const void> owner);

  /// Reads the stream to its end.
  Source(std::istream& stream);

  // NOLINTEND(google-explicit-constructor)

  /// The same source, with its external data files in this folder. A model in a file has them beside it
  /// unless told otherwise; any other has none.
  Source with_data_folder(std::string folder) const;

 private:
  friend class OpenSource;

  std::string path_;
  std::string data_folder_;
  bool in_memory_ = false;
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace planish
