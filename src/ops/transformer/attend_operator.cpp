// The shape rule and the reference kernel of `kAttend`.
#include <algorithm>
#include <cmath>

#include "base/cancellation.hpp"
#include "ops/families.hpp"
#include "ops/transformer/attend.hpp"

namespace planish {
namespace {

namespace at {
constexpr size_t kQuery = 0, kKey = 1, kValue = 2, kBias = 3, kFirstKeys = 4, kEndKeys = 5, kSinks = 6;
}  // namespace at

void infer_attend(InferContext& ctx) {
  const Dims &query = ctx.shape(at::kQuery, 4), &key = ctx.shape(at::kKey, 4),
             &value = ctx.shape(at::kValue, 4);
  const Dim batch = unify(query[0], key[0], "the batch sizes of the queries and keys");
  unify(query[3], key[3], "the head sizes of the queries and keys");
  for (const size_t axis : {0, 1, 2}) unify(key[axis], value[axis], "the sizes of the keys and values");
  require(query[1] == key[1] || (key[1] != 0 && !differ(floor_div(query[1], key[1]) * key[1], query[1])),
          "{} query heads cannot share {} key heads", query[1], key[1]);
  const Dims scores{batch, query[1], query[2], key[2]};
  for (size_t input = at::kBias; input <= at::kSinks; ++input) {
    for (size_t axis = 0; ctx.has_input(input) && axis < 4; ++axis) {
      const Dims& shape = ctx.shape(input, 4);
      require(!differ(shape[axis], 1) || !differ(shape[axis], scores[axis]),
              "a mask of shape {} does not broadcast to scores of shape {}", shape, scores);
    }
  }
  ctx.set_shape(0, {batch, query[1], query[2], value[3]});
}

/// An input that broadcasts to the scores, or else a number.
template <class T>
class ScoreOperand {
 public:
  ScoreOperand(const KernelContext& ctx, size_t input, const Shape& scores, T fallback)
      : fallback_(fallback) {
    if (!ctx.has_input(input)) return;
    values_ = ctx.input(input).data<T>();
    strides_ = broadcast_strides(ctx.input(input).shape(), scores);
  }

  T at(IntSpan row, int64_t key = 0) const {
    return values_ != nullptr ? values_[offset_of(row, strides_) + key * strides_[3]] : fallback_;
  }

 private:
  const T* values_ = nullptr;
  Ints strides_;
  T fallback_;
};

void run_attend(KernelContext& ctx) {
  const Tensor &query = ctx.input(at::kQuery), &key = ctx.input(at::kKey), &value = ctx.input(at::kValue);
  Tensor& output = ctx.output(0);
  if (output.size() == 0) return;
  const int64_t keys = key.dim(2), depth = key.dim(3), width = value.dim(3);
  const Shape rows{query.dim(0), query.dim(1), query.dim(2)}, shape{rows[0], rows[1], rows[2], keys};
  const ScoreOperand<float> bias(ctx, at::kBias, shape, 0), sinks(ctx, at::kSinks, shape, -HUGE_VALF);
  const ScoreOperand<int64_t> first_keys(ctx, at::kFirstKeys, shape, 0),
      end_keys(ctx, at::kEndKeys, shape, keys);
  const Attributes& attrs = ctx.attrs();
  const double scale = attrs.has("scale") ? attrs.get_float("scale") : 1 / std::sqrt(depth);
  const double softcap = attrs.get_float("softcap");

  std::vector<double> scores(keys), sums(width);
  Ints row(3);
  const float* q = query.data<float>();
  float* out = output.data<float>();
  do {
    const int64_t head = row[0] * key.dim(1) + row[1] / (query.dim(1) / key.dim(1));
    const int64_t first = std::max<int64_t>(first_keys.at(row), 0), end = std::min(end_keys.at(row), keys);
    double peak = -HUGE_VAL;
    bool is_blind = true;
    for (int64_t j = first; j < end; ++j) {
      count_work(depth + width);
      const float* const k = key.data<float>() + (head * keys + j) * depth;
      double score = 0;
      for (int64_t i = 0; i < depth; ++i) score += static_cast<double>(q[i]) * k[i];
      scores[j] =
          (softcap > 0 ? softcap * std::tanh(score * scale / softcap) : score * scale) + bias.at(row, j);
      peak = std::max(peak, scores[j]);
      is_blind = is_blind && scores[j] == -HUGE_VAL;
    }
    double total = std::exp(sinks.at(row) - peak);
    std::ranges::fill(sums, 0);
    for (int64_t j = first; j < end; ++j) {
      const double weight = std::exp(scores[j] - peak);
      total += weight;
      for (int64_t i = 0; i < width; ++i)
        sums[i] += weight * value.data<float>()[(head * keys + j) * width + i];
    }
    const float if_blind = attrs.get_bool("zeroes_blind_rows") || keys == 0 ? 0 : NAN;
    for (const double sum : sums) *out++ = is_blind ? if_blind : static_cast<float>(sum / total);
    q += depth;
  } while (planish::advance(row, rows));
}

std::optional<size_t> map_attend_axis(const InferContext& /*ctx*/, size_t input, size_t axis) {
  return axis == 0 || (axis == 2 && input != at::kKey && input != at::kValue) ? std::optional(axis)
                                                                              : std::nullopt;
}

}  // namespace

OpList attend_operators() {
  return {{.domain = "planish",
           .name = "Attend",
           .inputs = {3, 7},
           .infer = infer_attend,
           .run = run_attend,
           .traits = trait::inexact,
           .map_axis = map_attend_axis}};
}

}  // namespace planish
