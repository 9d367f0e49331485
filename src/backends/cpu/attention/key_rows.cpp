#include "backends/cpu/attention/key_rows.hpp"

#include "backends/cpu/gemm/kernels/narrow.hpp"

namespace planish::cpu {

static_assert(kKeyBlock == CacheLayout::kPageRows);

KeyRows::KeyRows(const BindRequest& request, const StridedInput& input, const Shape& stack,
                 bool is_transposed, size_t& scratch_bytes)
    : input_(input.values), stored_(request.cache_type(input_)) {
  Shape shape = request.input_shape(input_);
  if (stored_ != DType::undefined) {
    cache_.emplace(shape, stored_);
    size_ = std::exchange(shape.back(), 1);
    token_stride_ = std::exchange(shape.end()[-2], 1) == 1 ? 0 : cache_->row_bytes();
    feature_stride_ = element_ = static_cast<int64_t>(element_size(stored_));
    matrices_ = Matrices(shape, {}, stack);
  } else {
    stored_ = request.input_type(input_);
    element_ = static_cast<int64_t>(element_size(stored_));
    matrices_ = Matrices(shape, input.permutation, stack, input.part);
    size_ = is_transposed ? matrices_.rows : matrices_.columns;
    token_stride_ = element_ * (is_transposed ? matrices_.column_stride : matrices_.row_stride);
    feature_stride_ = element_ * (size_ <= 1      ? 1
                                  : is_transposed ? matrices_.row_stride
                                                  : matrices_.column_stride);
  }
  if (stored_ != DType::float32 || feature_stride_ != element_) copy_ = {scratch_bytes, kKeyBlock * size_};
}

const std::byte* KeyRows::stored_row(const Frame& frame, int64_t start, int64_t token) const {
  // A lone key may be broadcast.
  if (token_stride_ == 0) token = 0;
  return frame.input<std::byte>(input_, cache_ ? static_cast<int64_t>(cache_->offset(start, token))
                                               : start * element_ + token * token_stride_);
}

KeyBlock KeyRows::block(const Frame& frame, int64_t start, Range tokens, std::byte* scratch) const {
  const std::byte* const first = stored_row(frame, start, tokens.first);
  const bool has_dense_rows = feature_stride_ == element_;
  KeyBlock block{reinterpret_cast<const float*>(first), tokens.count, size_, token_stride_ / kFloatBytes};
  if (stored_ == DType::float32 && has_dense_rows) return block;

  float* const copy = copy_.in(scratch);
  if (stored_ == DType::int8) {
    blockwise_kernels().widen_int8(first, token_stride_, tokens.count, size_, copy);
  } else if (stored_ == DType::float32) {
    const int64_t step = feature_stride_ / kFloatBytes;
    if (block.stride == 1) gemm_kernels().transpose(block.rows, step, size_, tokens.count, copy, size_);
    for (int64_t token = 0; token < tokens.count && block.stride != 1; ++token) {
      for (int64_t i = 0; i < size_; ++i)
        copy[token * size_ + i] = block.rows[token * block.stride + i * step];
    }
  } else {
    const int64_t together = token_stride_ == size_ * element_ ? tokens.count : 1;
    for (int64_t token = 0; token < tokens.count; token += together) {
      float16_format(stored_)->widen(reinterpret_cast<const uint16_t*>(first + token * token_stride_),
                                     copy + token * size_, together * size_);
    }
  }
  block.rows = copy;
  block.stride = size_;
  return block;
}

}  // namespace planish::cpu
