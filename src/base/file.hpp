// Shared bytes, and reading files. Errors name the path and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.hpp"
#include "base/os/os.hpp"

namespace planish {

/// Bytes that never change, and whatever keeps them alive.
struct Bytes {
  std::string_view view{};
  std::shared_ptr<const void> owner{};

  static Bytes of(std::string content);
  /// These two are aligned to `kAlignment`.
  static Bytes copy(std::string_view content);
  static Bytes filled(size_t size, FunctionRef<void(char*)> fill);

  const char* data() const { return view.data(); }
  size_t size() const { return view.size(); }
  std::span<const std::byte> span() const { return std::as_bytes(std::span(view)); }
  /// Throws `truncated_file` unless the range is inside.
  Bytes slice(uint64_t offset, uint64_t length) const;
};

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Sees bytes piece by piece as they are read, while they are still in the cache.
using PieceVisitor = FunctionRef<void(std::string_view)>;

/// A regular file, open for reading. It stays the same file if its path is replaced by a rename.
class File {
 public:
  /// Throws `file_not_found`, `is_a_directory` or `io_error`.
  explicit File(std::string path);

  uint64_t size() const { return size_; }
  /// Into owned memory, aligned to `kAlignment`. Throws `truncated_file` unless the range is inside.
  Bytes read(uint64_t offset, uint64_t length) const;
  Bytes read(uint64_t offset, uint64_t length, PieceVisitor visit) const;
  Bytes read() const { return read(0, size_); }
  /// Reads without keeping anything.
  void scan(uint64_t offset, uint64_t length, PieceVisitor visit) const;
  /// Costs nothing until it is touched, and outlives this object; but touching it after the file has been
  /// cut short kills the process.
  Bytes map() const;

  /// The same file, held by a mapping, of which a process may have far more than it may have open files. It
  /// is slower to read, and as safe.
  std::shared_ptr<const File> without_handle() const;

 private:
  File(std::string path, Bytes mapping);
  /// Reads at least one byte.
  size_t read_some(uint64_t offset, std::span<char> to) const;

  std::string path_;
  std::optional<os::Handle> handle_;
  /// Takes the place of the handle, where there is none.
  Bytes mapping_;
  uint64_t size_ = 0;
};

/// Whether the path is a pipe, which has no size and can be read only once.
bool is_pipe(const std::string& path);

/// A stream has no size to check beforehand, and may never end.
inline constexpr uint64_t kMaxStreamBytes = uint64_t{16} << 30;

/// Sees the first mebibyte of a stream that is not shorter. Throws if nothing that starts so is of use, and
/// otherwise says how long it may be.
using StreamLimit = FunctionRef<uint64_t(std::string_view head)>;

/// Collects what `read(buffer, room)` gives until it gives nothing. Throws `limit_exceeded` past the limit.
Bytes read_to_end(FunctionRef<size_t(char*, size_t)> read, StreamLimit limit);

/// A file or a pipe, into owned memory aligned to `kAlignment`.
Bytes read_file(const std::string& path, StreamLimit limit);

inline Bytes read_file(const std::string& path) {
  return read_file(path, [](std::string_view) { return kMaxStreamBytes; });
}

}  // namespace planish
