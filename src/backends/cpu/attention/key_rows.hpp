#pragma once

#include "backends/cpu/attention/kernels/blockwise.hpp"
#include "backends/cpu/matrices.hpp"
#include "backends/cpu/operators.hpp"
#include "backends/cpu/tasks.hpp"
#include "runtime/state/kv_cache.hpp"

namespace planish::cpu {

/// An attention's keys or its values, whether a tensor or a `KvCache`, as blocks of floats.
class KeyRows {
 public:
  /// Keys are `is_transposed`: their tokens are the columns. Adds to `scratch_bytes` if blocks must be
  /// copied.
  KeyRows(const BindRequest& request, const StridedInput& input, const Shape& stack, bool is_transposed,
          size_t& scratch_bytes);

  /// Where a head's rows start, for `block`.
  int64_t start_of(int64_t head) const { return matrices_.offset(head); }
  const std::byte* stored_row(const Frame& frame, int64_t start, int64_t token) const;
  /// That of a stored element, if the rows follow each other in memory; otherwise 0.
  int64_t streamed_bytes() const { return cache_ || token_stride_ == size_ * element_ ? element_ : 0; }
  /// `tokens` must not cross a multiple of `kKeyBlock`.
  KeyBlock block(const Frame& frame, int64_t start, Range tokens, std::byte* scratch) const;

 private:
  InputRef input_;
  /// Of a cache, each matrix is taken to be one element, so that its offset is its index.
  Matrices matrices_;
  std::optional<CacheLayout> cache_;
  DType stored_;
  int64_t size_;
  /// In bytes.
  int64_t element_, token_stride_, feature_stride_;
  ScratchArray<float> copy_;
};

}  // namespace planish::cpu
