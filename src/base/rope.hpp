#pragma once

#include <vector>

#include "base/file.hpp"
#include "base/memory.hpp"

namespace planish {

/// A file in the making, as pieces that may be someone else's memory.
class Rope {
 public:
  Rope() = default;
  explicit Rope(Bytes bytes) { append(std::move(bytes)); }

  void append(std::string_view small);
  void append(Bytes bytes);
  void append(const Rope& rope);
  /// Pads with zeros to a multiple of `alignment`, and returns the new size.
  uint64_t pad(size_t alignment = kAlignment);

  uint64_t size() const { return size_; }
  /// Visits the pieces in order, and then evicts the snapshots that they lie in.
  void scan(PieceVisitor visit) const;
  /// Writes `size()` bytes.
  void copy_to(void* memory) const;
  Bytes join() const;
  std::vector<std::byte> to_vector() const;

 private:
  std::vector<Bytes> finished_;
  std::string tail_;
  uint64_t size_ = 0;
};

}  // namespace planish
