#include "backends/cpu/padding/score_bound.hpp"

#include <cmath>
#include <numeric>

#include "backends/cpu/gemm/micro_kernel.hpp"
#include "base/convert.hpp"
#include "ops/support/permuted.hpp"

namespace planish::cpu {
namespace {

/// Scores that could make up for this would be too large for float32 to tell a weight of 1 from one of 0.01.
constexpr float kAlwaysHidden = 1e8F;
/// The exponential of minus this is 0 in float32.
constexpr double kUnderflow = 105;

double length_of(std::span<const float> vector) {
  return std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
}

/// Bounds the queries or the keys of a dense layer that reads a normalisation. A normalised row is no longer
/// than the root of its size, and a head's weights stretch it by at most their largest singular value.
class HeadLengths {
 public:
  HeadLengths(const Graph& graph, std::span<const Node* const> producers)
      : graph_(graph), producers_(producers) {}

  /// One for each head, or none. `summed_axis` counts from the end, after the input's permutation.
  std::vector<double> of(const StridedInput& input, size_t summed_axis) const {
    const Dims& stored = *graph_.fact(input.values.id).shape;
    const auto last = static_cast<int64_t>(stored.size() - 1);
    const bool has_dense_heads =
        input.permutation.empty() ? summed_axis == 1 : input.permutation[stored.size() - summed_axis] == last;
    const std::optional<GemmParams> layer = ops::kGemm.match(source(input.values.id));
    if (!has_dense_heads || !stored.back().is_constant() || !layer || !layer->is_float_dense() ||
        layer->gates || layer->post_ops.residual || layer->post_ops.has_activation())
      return {};
    const Node* const norm = source(layer->data.id);
    const int64_t size = stored.back().value(), depth = layer->weights.channels;
    if (norm == nullptr || !(norm->is("LayerNormalization") || norm->is("RMSNormalization")) ||
        norm->attrs.get_int("axis", -1) != -1 || !(norm->attrs.get_float("epsilon", 1e-5F) >= 0) ||
        graph_.fact(norm->output()).shape->back() != depth || size == 0 || layer->weights.columns % size != 0)
      return {};
    const std::span gain = vector(norm->inputs[1]), shift = vector(norm->input(2));
    if (std::ssize(gain) != depth || (norm->input(2) != kNoValue && std::ssize(shift) != depth)) return {};

    std::vector<double> lengths;
    for (int64_t first = 0; first < layer->weights.columns; first += size)
      lengths.push_back(head_length(*layer, {first, size}, gain, shift));
    return lengths;
  }

 private:
  /// Looks through what moves whole rows.
  const Node* source(ValueId id) const {
    for (const Node* node = producers_[id]; node != nullptr; node = producers_[node->inputs[0]]) {
      const Fact& data = graph_.fact(node->inputs[0]);
      const bool takes_tokens = node->is("Gather") && data.shape && data.shape->size() == 3 &&
                                data.shape->back() == graph_.fact(id).shape->back() &&
                                node->attrs.get_int("axis", 0) == 1;
      if (!node->def->is_view && !takes_tokens) return node;
    }
    return nullptr;
  }

  std::span<const float> vector(ValueId id) const {
    const bool is_known =
        id != kNoValue && graph_.fact(id).constant && graph_.fact(id).dtype == DType::float32;
    return is_known ? graph_.fact(id).constant.values<float>() : std::span<const float>();
  }

  double head_length(const GemmParams& layer, Range columns, std::span<const float> gain,
                     std::span<const float> shift) const {
    const int64_t depth = std::ssize(gain), size = columns.count;
    const std::span panels = vector(layer.weights.values.id), bias = vector(layer.post_ops.bias.id);
    std::vector<float> turned(size * depth), offset(size), packed(round_up(size, kPanel) * depth),
        gram(size * size);
    for (int64_t j = 0; j < size; ++j) {
      const int64_t column = columns.first + j;
      const float* const weights = &panels[column / kPanel * depth * kPanel + column % kPanel];
      float sum = bias.empty() ? 0 : bias[column];
      for (int64_t k = 0; k < depth; ++k) {
        turned[j * depth + k] = gain[k] * weights[k * kPanel];
        if (!shift.empty()) sum += shift[k] * weights[k * kPanel];
      }
      offset[j] = sum;
    }
    gemm_kernels().pack(turned.data(), depth, size, 1, depth, packed.data());
    gemm_kernels().multiply({.m = size,
                             .n = size,
                             .depth = depth,
                             .a = turned.data(),
                             .a_stride = depth,
                             .b = packed.data(),
                             .c = gram.data(),
                             .c_stride = size});
    // The Frobenius norm of the Gram matrix is at least the square of the largest singular value.
    return std::sqrt(static_cast<double>(depth) * length_of(gram)) + length_of(offset);
  }

  const Graph& graph_;
  std::span<const Node* const> producers_;
};

}  // namespace

float hiding_depth(const Graph& graph, std::span<const Node* const> producers,
                   const AttentionParams& attention) {
  constexpr double kRoundingMargin = 1.01;
  const HeadLengths lengths(graph, producers);
  const std::vector<double> queries = lengths.of(attention.queries, 1), keys = lengths.of(attention.keys, 2);
  if (queries.empty() || keys.empty()) return kAlwaysHidden;
  const double score = std::ranges::max(queries) * std::ranges::max(keys) * std::abs(attention.scale);
  const bool are_finite =
      std::isfinite(std::reduce(queries.begin(), queries.end()) + std::reduce(keys.begin(), keys.end()));
  const double depth = 2 * score * kRoundingMargin + kUnderflow;
  return are_finite && depth < kAlwaysHidden ? static_cast<float>(depth) : kAlwaysHidden;
}

}  // namespace planish::cpu
