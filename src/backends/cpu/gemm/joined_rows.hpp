#pragma once

#include "backends/cpu/operators.hpp"
#include "backends/cpu/tasks.hpp"

namespace planish::cpu {

/// Puts together the rows of a block from `GemmParams::joined`, in scratch memory that stays in cache.
class JoinedRows {
 public:
  JoinedRows() = default;
  JoinedRows(const BindRequest& request, const GemmParams& params, int64_t rows, size_t& own_bytes);

  explicit operator bool() const { return depth_ > 0; }
  void join(const Frame& frame, Range rows, std::byte* scratch) const;
  const float* rows(std::byte* scratch) const { return rows_.in(scratch); }

 private:
  JoinedData data_;
  /// Of each piece's tensor.
  Ints strides_;
  int64_t depth_ = 0;
  ScratchArray<float> rows_;
};

}  // namespace planish::cpu
