// A decoder's keys or values, [..., tokens, size], which grow by a few tokens in each run.
#pragma once

#include "runtime/plan.hpp"
#include "runtime/workspace.hpp"

namespace planish {

class DeviceQueue;

/// Where a cache's rows lie in its memory. That starts with the length of each sequence, past which its rows
/// are zero. Then come *pages*, each with `kPageRows` tokens of every head in turn. No address depends on the
/// capacity, so a cache is grown or cut without moving a row within it.
class CacheLayout {
 public:
  static constexpr int64_t kPageRows = 64;

  CacheLayout() = default;
  /// `stored` is float32, float16 or int8. A row of int8 starts with its scale, as a float.
  CacheLayout(const Shape& shape, DType stored);

  DType stored() const { return stored_; }
  int64_t row_bytes() const { return row_bytes_; }
  /// `head` counts through all axes before the tokens.
  size_t offset(int64_t head, int64_t row) const {
    return header_bytes_ + ((row / kPageRows * heads_ + head) * kPageRows + row % kPageRows) * row_bytes_;
  }
  int64_t page_bytes() const { return heads_ * kPageRows * row_bytes_; }
  size_t bytes_for(int64_t rows) const { return offset(0, round_up(rows, kPageRows)); }
  static int64_t* lengths_in(void* memory) { return static_cast<int64_t*>(memory); }

  /// To and from one row of float32 or float16.
  void encode(DType dtype, const void* values, void* row) const;
  void decode(const void* row, DType dtype, void* values) const;

 private:
  DType stored_ = DType::undefined;
  int64_t heads_ = 0, size_ = 0, row_bytes_ = 0;
  size_t header_bytes_ = 0;
};

class KvCache {
 public:
  /// With a queue it lies in that device's memory, and otherwise in the workspace.
  KvCache(const Tensor& dense, DType stored, Workspace& workspace,
          std::shared_ptr<DeviceQueue> queue = nullptr);

  /// It has the cache's shape, but paged memory, so only steps that were bound for a cache may read it.
  const Tensor& paged() const { return paged_; }
  /// A copy in the CPU's memory.
  Tensor dense() const;
  const DeviceQueue* queue() const { return queue_.get(); }

  /// Makes room for this many tokens, which may move the memory.
  void reserve(int64_t tokens, Workspace& workspace);
  /// Within the room. A step must have written any tokens that this adds.
  void resize(int64_t tokens);

 private:
  std::shared_ptr<const void> allocate(int64_t capacity, Workspace& workspace) const;

  std::shared_ptr<DeviceQueue> queue_;
  CacheLayout layout_;
  Tensor paged_;
  int64_t capacity_;
};

/// Whether one step makes the output `present` by extending the input `past`, and every reader of either
/// takes a `KvCache`. On the CPU that step may be in a branch of an If. The other branch may then ignore
/// `past`, and give an ordinary tensor.
bool can_be_cached(const Plan& plan, ValueId past, ValueId present);

/// The same cache inside a subgraph, if that is a branch that extends it.
std::optional<CachedPair> pair_in_branch(const Plan& plan, const CachedPair& outer, const Graph& branch);

}  // namespace planish
