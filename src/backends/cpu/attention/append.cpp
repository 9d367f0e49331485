// Adds new tokens to a decoder's keys or values. A `KvCache` takes them where it lies; a tensor is copied.
#include <cstring>

#include "backends/cpu/attention/methods.hpp"
#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "ops/transformer/cache.hpp"
#include "runtime/state/kv_cache.hpp"

namespace planish::cpu {
namespace {

class Append {
 public:
  explicit Append(const BindRequest& request)
      : params_(ops::kAppend.params(request.node)), dtype_(request.input_type(params_.fresh.values)) {
    Shape stack = request.output_shape();
    if (const DType stored = params_.past ? request.cache_type(params_.past) : DType::undefined;
        stored != DType::undefined)
      cache_.emplace(stack, stored);
    rows_ = stack.end()[-2];
    stack.resize(stack.size() - 2);
    fresh_ = Matrices(request.input_shape(params_.fresh.values), params_.fresh.permutation, stack);
    past_rows_ = params_.past ? request.input_shape(params_.past).end()[-2] : 0;
    sequences_ = stack.empty() ? 1 : stack.front();
    heads_each_ = product(stack, std::min<size_t>(stack.size(), 1), stack.size());
    row_bytes_ = fresh_.columns * static_cast<int64_t>(element_size(dtype_));
    const auto bytes =
        static_cast<double>(sequences_ * heads_each_ * (cache_ ? fresh_.rows : rows_) * row_bytes_);
    parallel_for = ParallelFor(request, threads_for(bytes / machine::kMemoryBytesPerCycle, request.threads));
  }

  bool is_in_place() const { return cache_.has_value(); }

  void run(const Frame& frame) const {
    for (int64_t sequence = 0; sequence < sequences_; ++sequence)
      check_room(kept(frame, sequence), fresh_.rows, past_rows_, rows_);
    parallel_for.run(frame, sequences_ * heads_each_, [&](int64_t head, std::byte* /*scratch*/) {
      const int64_t first = kept(frame, head / heads_each_);
      cache_ ? clear_stale_rows(frame, head, first) : copy_past(frame, head, first);
      const int64_t start = fresh_.offset(head), element = static_cast<int64_t>(element_size(dtype_));
      for (int64_t i = 0; i < fresh_.rows; ++i)
        store(frame.input<std::byte>(params_.fresh.values, (start + i * fresh_.row_stride) * element),
              row(frame, head, first + i));
    });
    for (int64_t sequence = 0; sequence < sequences_ && cache_; ++sequence)
      CacheLayout::lengths_in(frame.output())[sequence] = kept(frame, sequence) + fresh_.rows;
  }

  ParallelFor parallel_for;

 private:
  int64_t kept(const Frame& frame, int64_t sequence) const {
    return params_.kept ? *frame.input<int64_t>(params_.kept, sequence) : past_rows_;
  }

  std::byte* row(const Frame& frame, int64_t head, int64_t index) const {
    return frame.output<std::byte>() +
           (cache_ ? cache_->offset(head, index) : (head * rows_ + index) * row_bytes_);
  }

  void store(const std::byte* values, std::byte* to) const {
    if (!cache_ || cache_->stored() == dtype_) {
      std::memcpy(to, values, row_bytes_);
    } else if (const Float16Format* const format = float16_format(cache_->stored())) {
      format->narrow(reinterpret_cast<const float*>(values), reinterpret_cast<uint16_t*>(to), fresh_.columns);
    } else {
      cache_->encode(dtype_, values, to);
    }
  }

  void copy_past(const Frame& frame, int64_t head, int64_t count) const {
    if (count > 0)
      std::memcpy(row(frame, head, 0), frame.input<std::byte>(params_.past, head * past_rows_ * row_bytes_),
                  count * row_bytes_);
    std::memset(row(frame, head, count + fresh_.rows), 0, (rows_ - count - fresh_.rows) * row_bytes_);
  }

  /// Past the new tokens, rows must be zero. Those between the sequence's old length and the old capacity
  /// are.
  void clear_stale_rows(const Frame& frame, int64_t head, int64_t first) const {
    const int64_t end = first + fresh_.rows;
    const int64_t length = std::min(CacheLayout::lengths_in(frame.output())[head / heads_each_], past_rows_);
    for (int64_t i = end; i < length; ++i) std::memset(row(frame, head, i), 0, cache_->row_bytes());
    for (int64_t i = std::max(end, past_rows_); i < rows_; ++i)
      std::memset(row(frame, head, i), 0, cache_->row_bytes());
  }

  AppendParams params_;
  DType dtype_;
  std::optional<CacheLayout> cache_;
  Matrices fresh_;
  int64_t rows_, past_rows_, sequences_, heads_each_, row_bytes_;
};

}  // namespace

Call bind_append(const BindRequest& request) {
  Append append(request);
  const std::string_view kernel = append.is_in_place() ? "cache append" : "cache copy";
  return call_of(std::move(append), kernel);
}

}  // namespace planish::cpu
