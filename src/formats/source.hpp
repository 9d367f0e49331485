#pragma once

#include "base/file.hpp"
#include "formats/detection.hpp"
#include "planish/source.hpp"

namespace planish {

/// A file that a model is made of.
struct Blob {
  std::string name;
  Bytes bytes;
};

/// Shares the bytes.
Source source_of(const Bytes& bytes);

/// A file or bytes in memory, behind one interface.
class OpenSource {
 public:
  /// Throws `file_not_found`, `is_a_directory`, `empty_file`, `git_lfs_pointer`, `html_page`,
  /// `pytorch_checkpoint` or `unknown_format`, with what to do about it.
  explicit OpenSource(const Source& source);

  /// An EPContext model is `onnx` here.
  Format format() const { return format_; }
  /// For messages: the path, or "the data in memory".
  const std::string& name() const { return name_; }
  /// Where external data files lie; empty if nowhere.
  const std::string& data_folder() const { return data_folder_; }
  /// Whether the caller chose that folder, and so vouches for any links in it.
  bool is_data_folder_given() const { return is_data_folder_given_; }
  uint64_t size() const { return file_ ? size_in_file_ : bytes_.size(); }

  /// Bytes that outlast any change to the file; those already in memory are shared, and may be misaligned.
  /// Throws `truncated_file` unless the range is inside.
  Bytes read(uint64_t offset, uint64_t length) const;
  Bytes read(uint64_t offset, uint64_t length, PieceVisitor visit) const;
  Bytes read() const { return read(0, size()); }
  /// The same for bytes that are to be kept for long: they go into a snapshot.
  Bytes snapshot(uint64_t offset, uint64_t length, PieceVisitor visit) const;
  Bytes snapshot() const {
    return snapshot(0, size(), [](std::string_view) {});
  }
  /// The same source, in a form that is cheap to keep: it holds no open file, and little memory.
  OpenSource retained() const;
  /// Whether `read` shares a buffer that would be freed if nothing shared it.
  bool shares_owned_buffer() const { return !file_ && bytes_.owner != nullptr; }
  /// Everything, with no copy: see `File::map`.
  Bytes map() const { return file_ ? file_->map().slice(start_in_file_, size_in_file_) : bytes_; }
  /// An engine that lies in this range, as a source of its own. If it is none, its format stays this one's.
  OpenSource part(uint64_t offset, uint64_t length) const;

 private:
  std::string name_;
  std::string data_folder_;
  bool is_data_folder_given_;
  std::shared_ptr<const File> file_;
  uint64_t start_in_file_ = 0;
  uint64_t size_in_file_ = 0;
  Bytes bytes_;
  Format format_ = Format::onnx;
};

}  // namespace planish
