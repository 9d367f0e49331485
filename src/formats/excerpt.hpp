// The parts of an external data file that one model uses. Several models may share such a file, and an engine
// must not carry the weights of the others. docs/engine-file.md gives the encoding.
#pragma once

#include <optional>
#include <vector>

#include "base/file.hpp"

namespace planish {

struct ByteRange {
  uint64_t offset = 0;
  uint64_t size = 0;

  uint64_t end() const { return offset + size; }
  bool lies_within(uint64_t total) const { return offset <= total && size <= total - offset; }
};

class Excerpt {
 public:
  using Scanner = FunctionRef<void(ByteRange, PieceVisitor)>;

  /// Takes a snapshot of these ranges of a file, which `scan` reads. They may overlap, and be in any order.
  static Excerpt take(std::vector<ByteRange> ranges, Scanner scan);
  static Excerpt take(std::vector<ByteRange> ranges, const Bytes& file);
  /// Throws `damaged_engine`.
  static Excerpt decode(const Bytes& encoded);

  /// Nothing if it lacks some of the range.
  std::optional<Bytes> find(ByteRange range) const;
  /// The offset in the file just past its last byte.
  uint64_t end() const { return parts_.empty() ? 0 : parts_.back().range.end(); }

  /// Whether `bytes` are simply the start of the file, or all of it. Otherwise they are for `decode`.
  bool is_plain() const { return is_plain_; }
  const Bytes& bytes() const { return bytes_; }

 private:
  struct Part {
    ByteRange range;
    /// Within `bytes_`.
    uint64_t position = 0;
  };

  static Excerpt plain(const Bytes& bytes);

  /// In the order of their offsets.
  std::vector<Part> parts_;
  Bytes bytes_;
  bool is_plain_ = false;
};

}  // namespace planish
