// Walks flattened trees.
#include "ops/ml/forest.hpp"

#include <algorithm>
#include <cmath>

#include "base/cancellation.hpp"
#include "base/compiler.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

using namespace forest;
using Aggregate = Trees::Aggregate;

constexpr int64_t kMaxBlockRows = 128;
constexpr int64_t kMaxBlockKeys = 16384;

void infer_forest(InferContext& ctx) {
  ctx.set_dtype(0, dtype_from_code(ctx.attrs().get_int("to")));
  const Dim targets = ctx.shape(kBaseValues, 1)[0];
  const Dims& samples = ctx.shape(kSamples, 2);
  const int64_t needed = ctx.attrs().get_int("features");
  require(!samples[1].is_constant() || samples[1].value() >= needed,
          "the trees read {} features, but the input's shape is {}", needed, samples);
  ctx.set_shape(0, {samples[0], targets});
}

template <class T>
void make_keys(const T* sample, std::span<const Column> columns, int64_t* keys) {
  for (const Column& column : columns) {
    const int64_t key = order_key(static_cast<double>(sample[column.feature]));
    *keys++ = key == kNanKey ? column.nan_key : key;
  }
}

/// Takes one sample down `kLanes` trees at once, and combines their leaves' votes in order.
template <class Combine>
void walk(const Slot* slots, const Vote* votes, const int64_t* roots, const int64_t* keys, double* scores,
          Combine combine) {
  std::array<size_t, kLanes> at;
  std::copy_n(roots, kLanes, at.begin());
  const auto step = [&] {
    size_t sum = 0;
    PLANISH_UNROLL_BY(8)
    for (size_t& index : at) {
      const Slot& slot = slots[index];
      index = size_t{slot.next} + (keys[slot.column] > slot.bound ? 1 : 0);
      sum += index;
    }
    return sum;
  };
  // Children are stored before their parents, so the sum falls until every walk stands on a leaf.
  for (size_t before = SIZE_MAX, after = step(); after != before; after = step()) before = after;
  PLANISH_UNROLL_BY(8)
  for (const size_t index : at) {
    const Vote* vote = votes + (slots[index].bound - kLeafBound);
    do {
      scores[vote->target] = combine(scores[vote->target], vote->weight);
    } while (vote++->is_last == 0);
  }
}

void run_forest(KernelContext& ctx) {
  std::array<Shape, kBaseValues + 1> shapes;
  std::array<const void*, kBaseValues + 1> inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    shapes[i] = ctx.input(i).shape();
    inputs[i] = ctx.input(i).raw();
  }
  Tensor& output = ctx.output(0);
  const Scorer scorer(ctx.attrs(), ctx.input(kSamples).dtype(), output.dtype(), shapes);
  Tensor scratch(DType::uint8, {static_cast<int64_t>(scorer.scratch_bytes())});
  for (int64_t first = 0; first < output.dim(0); first += scorer.block_rows()) {
    scorer.score(inputs.data(), first, std::min(scorer.block_rows(), output.dim(0) - first), output.raw(),
                 static_cast<std::byte*>(scratch.raw()));
  }
}

}  // namespace

Scorer::Scorer(const Attributes& attrs, DType sample_type, DType score_type,
               std::span<const Shape> input_shapes)
    : aggregate_(static_cast<Aggregate>(attrs.get_int("aggregate"))),
      sample_type_(sample_type),
      score_type_(score_type),
      features_(input_shapes[kSamples][1]),
      columns_(input_shapes[kColumns][0]),
      trees_(input_shapes[kRoots][0]),
      targets_(input_shapes[kBaseValues][0]),
      divisor_(aggregate_ == Aggregate::average ? std::max<int64_t>(attrs.get_int("trees"), 1) : 1),
      // Leaves read column 0, even where nothing else does.
      key_stride_(std::max<int64_t>(columns_, 1)),
      block_rows_(std::clamp<int64_t>(std::min(input_shapes[kSamples][0], kMaxBlockKeys / key_stride_), 1,
                                      kMaxBlockRows)) {}

size_t Scorer::scratch_bytes() const {
  return static_cast<size_t>(block_rows_) * (key_stride_ * sizeof(int64_t) + targets_ * sizeof(double));
}

template <class Combine>
void Scorer::walk_all(const void* const* inputs, const int64_t* keys, int64_t rows, double* scores,
                      Combine combine) const {
  const auto* const roots = static_cast<const int64_t*>(inputs[kRoots]);
  for (int64_t tree = 0; tree < trees_; tree += kLanes) {
    count_work(rows * kLanes);
    for (int64_t row = 0; row < rows; ++row) {
      walk(static_cast<const Slot*>(inputs[kSlots]), static_cast<const Vote*>(inputs[kVotes]), roots + tree,
           keys + row * key_stride_, scores + row * targets_, combine);
    }
  }
}

void Scorer::score(const void* const* inputs, int64_t first, int64_t rows, void* output,
                   std::byte* scratch) const {
  auto* const keys = reinterpret_cast<int64_t*>(scratch);
  const std::span scores(reinterpret_cast<double*>(keys + block_rows_ * key_stride_),
                         static_cast<size_t>(rows * targets_));
  const std::span columns(static_cast<const Column*>(inputs[kColumns]), static_cast<size_t>(columns_));
  dispatch<float, double, int32_t, int64_t>(sample_type_, [&]<class T>(T) {
    const T* const samples = static_cast<const T*>(inputs[kSamples]) + first * features_;
    for (int64_t row = 0; row < rows; ++row)
      make_keys(samples + row * features_, columns, keys + row * key_stride_);
  });
  // For the least and the greatest, NaN stands for no vote.
  std::ranges::fill(scores, aggregate_ <= Aggregate::sum ? 0 : std::nan(""));
  if (aggregate_ <= Aggregate::sum) {
    walk_all(inputs, keys, rows, scores.data(), [](double a, double b) { return a + b; });
  } else {
    const bool least = aggregate_ == Aggregate::min;
    walk_all(inputs, keys, rows, scores.data(),
             [least](double a, double b) { return least ? std::fmin(a, b) : std::fmax(a, b); });
    std::ranges::replace_if(scores, [](double value) { return std::isnan(value); }, 0.0);
  }
  const std::span base_values(static_cast<const double*>(inputs[kBaseValues]), static_cast<size_t>(targets_));
  for (auto value = scores.begin(); value != scores.end();) {
    for (const double base : base_values) {
      *value = *value / static_cast<double>(divisor_) + base;
      ++value;
    }
  }
  convert(DType::float64, scores.data(), score_type_,
          static_cast<std::byte*>(output) + first * targets_ * element_size(score_type_), std::ssize(scores));
}

OpList forest_operators() {
  return {{.domain = "planish",
           .name = "Forest",
           .inputs = {6},
           .infer = infer_forest,
           .run = run_forest,
           .widens = true}};
}

}  // namespace planish
