#include "ops/transformer/cache.hpp"

#include <algorithm>
#include <cstring>

#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/movement/common.hpp"
#include "ops/support/choice.hpp"

namespace planish {
namespace {

// A byte holds two 4-bit numbers, the first in its low half, each stored with 8 added.
constexpr double kNibble = 16;
constexpr double kNibbleZero = 8;

// planish::AppendToCache takes the fresh rows, how many rows each entry keeps before them, the least capacity
// of the result, and the past if there is one.
void infer_append_to_cache(InferContext& ctx) {
  ctx.require_same_dtype({0, 3});
  Dims shape = ctx.shape(0, 4);
  unify(shape[0], product(ctx.shape(1)), "the batch and the size of seqlens_k");
  shape[2] = only_element(ctx, 2);
  if (ctx.has_input(3)) {
    const Dims& past = ctx.shape(3, 4);
    for (const size_t axis : {0, 1, 3})
      shape[axis] = unify(shape[axis], past[axis], "the sizes of the cache and its new rows");
    shape[2] = max(shape[2], past[2]);
  }
  ctx.set_shape(0, shape);
}

// The rest of the cache is cleared: a masked score hides a stale row, but not a NaN in one.
void run_append_to_cache(KernelContext& ctx) {
  const Tensor& fresh = ctx.input(0);
  const Tensor& past = ctx.has_input(3) ? ctx.input(3) : fresh;
  const Ints kept_rows = to_ints(ctx.input(1));
  Tensor& cache = ctx.output(0);
  const int64_t heads = fresh.dim(1), rows = fresh.dim(2), size = fresh.dim(3), capacity = cache.dim(2);
  const int64_t past_rows = ctx.has_input(3) ? past.dim(2) : 0;
  for (int64_t head = 0; head < fresh.dim(0) * heads; ++head) {
    const int64_t kept = kept_rows[head / heads];
    check_room(kept, rows, past_rows, capacity);
    const auto row = [&](int64_t index) { return element_at(cache, (head * capacity + index) * size); };
    copy_elements(cache.dtype(), element_at(past, head * past_rows * size), row(0), kept * size);
    copy_elements(cache.dtype(), element_at(fresh, head * rows * size), row(kept), rows * size);
    std::memset(row(kept + rows), 0, (capacity - kept - rows) * size * element_size(cache.dtype()));
  }
}

void infer_like_first_input(InferContext& ctx) {
  ctx.set_shape(0, ctx.shape(0));
}

void run_evicted_count(KernelContext& ctx) {
  const int64_t capacity = to_int(ctx.input(1));
  const int64_t window = ctx.attrs().get_int("window");
  require(window > 0 && window <= capacity,
          "local_window_size must be from 1 to the cache's capacity of {}, but is {}", capacity, window);
  std::ranges::transform(ctx.input(0).values<int64_t>(), ctx.output(0).data<int64_t>(), [&](int64_t tokens) {
    return tokens <= capacity ? 0 : round_up(tokens - capacity, capacity - window + 1);
  });
}

void run_masked_lengths(KernelContext& ctx) {
  const int64_t columns = to_int(ctx.input(1));
  std::ranges::transform(ctx.input(0).values<int64_t>(), ctx.output(0).data<int64_t>(), [&](int64_t length) {
    require(length <= columns, "a mask or bias of {} columns is too short for {} keys", columns, length);
    return length;
  });
}

}  // namespace

void check_room(int64_t kept, int64_t fresh_rows, int64_t past_rows, int64_t capacity) {
  require(kept >= 0 && kept <= past_rows && kept + fresh_rows <= capacity,
          "{} new tokens cannot follow {}, since the past has {} and the total length is {}", fresh_rows,
          kept, past_rows, capacity);
}

Term appended(Term past, Term kept, Term fresh, Term min_capacity) {
  return fresh.op("planish::AppendToCache", {kept, min_capacity, past});
}

Term evicted_count(Term token_counts, Term capacity, int64_t window) {
  return token_counts.op("planish::EvictedCount", {capacity}, {{"window", window}});
}

Term masked_lengths(Term lengths, Term mask) {
  return mask ? lengths.op("planish::MaskedLengths", {mask.size(-1)}) : lengths;
}

Term run_from(Term tensor, int64_t axis, Term starts, Term count) {
  const Term one = tensor.ints({1});
  const Term offsets = axis == 2 ? count_up(count).unsqueeze({1}) : count_up(count);
  const Term positions = (starts.reshape({-1, 1, 1, 1}) + offsets).op("Min", {tensor.size(axis) - one});
  const Term whole = tensor.op("Expand", {concat({starts.size(0), one, one, one})});
  const Term shape =
      concat({one, tensor.size(1), axis == 2 ? one : tensor.size(2), axis == 2 ? tensor.size(3) : one});
  return whole.op("GatherElements", {positions.op("Expand", {shape})}, {{"axis", axis}});
}

CacheFormat::CacheFormat(const Attributes& attrs, std::string_view kind, Term scale, Term past) {
  const bool is_quantised = choice_of(attrs, kind, {"NONE", "PER_TENSOR", "PER_CHANNEL"}) > 0;
  if (!is_quantised) return;
  require(static_cast<bool>(scale), "{} needs a scale", kind);
  const int64_t bits = attrs.get_int("kv_cache_bit_width", 8);
  require(bits == 8 || bits == 4, "kv_cache_bit_width must be 8 or 4, but is {}", bits);
  has_pairs_ = bits == 4;
  const bool is_shared = attrs.get_string(kind) == "PER_TENSOR";
  scale_ =
      scale.cast(DType::float32).reshape(is_shared ? Ints() : Ints{attrs.get_int("kv_num_heads"), 1, -1});
  if (!has_pairs_ && past && past.dtype() == DType::float8e4m3fn) dtype_ = past.dtype();
}

Term CacheFormat::encoded(Term rows) const {
  if (!scale_) return rows;
  const Term scaled = rows.cast(DType::float32) / scale_;
  if (!has_pairs_) return scaled.op("QuantizeLinear", {scaled.scalar(1)}, {{"output_dtype", dtype_}});
  const Term shifted = scaled.op("Round") + scaled.scalar(kNibbleZero);
  const Term pairs = shifted.op("Clip", {scaled.scalar(0), scaled.scalar(kNibble - 1)});
  const auto every_other = [&](int64_t first) { return pairs.slice(3, rows.ints({first}), rows.size(3), 2); };
  return (every_other(0) + every_other(1) * scaled.scalar(kNibble)).cast(DType::uint8);
}

Term CacheFormat::decoded(Term cache) const {
  if (!scale_) return cache;
  const Term numbers = cache.cast(DType::float32);
  if (!has_pairs_) return numbers * scale_;
  const Term high = (numbers / numbers.scalar(kNibble)).op("Floor");
  const Term low = numbers - high * numbers.scalar(kNibble);
  const Term pairs = concat({low.unsqueeze({-1}), high.unsqueeze({-1})}, -1).reshape({0, 0, 0, -1});
  return (pairs - numbers.scalar(kNibbleZero)) * scale_;
}

OpList cache_operators() {
  return {
      {.domain = "planish",
       .name = "AppendToCache",
       .inputs = {3, 4},
       .infer = infer_append_to_cache,
       .run = run_append_to_cache},
      {.domain = "planish",
       .name = "EvictedCount",
       .inputs = {2},
       .infer = infer_like_first_input,
       .run = run_evicted_count},
      {.domain = "planish",
       .name = "MaskedLengths",
       .inputs = {2},
       .infer = infer_like_first_input,
       .run = run_masked_lengths},
  };
}

}  // namespace planish
