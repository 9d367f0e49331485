#include "passes/quantisation/planned.hpp"

#include <algorithm>
#include <cmath>

#include "ops/builder.hpp"
#include "ops/quantised/block_matmul.hpp"
#include "passes/quantisation/equalisation.hpp"

namespace planish {
namespace {

constexpr int64_t kWeightBlock = 32;

/// A block's value of the largest size gets the lowest code, which has no counterpart above zero.
ValueId multiply_in_blocks(Builder& builder, ValueId data, const Tensor& weights, int bits) {
  const int64_t depth = weights.dim(0), columns = weights.dim(1), blocks = ceil_div(depth, kWeightBlock);
  const auto zero = static_cast<float>(1 << (bits - 1));
  Tensor codes(DType::uint8, {columns, depth}), scales(DType::float32, {columns, blocks});
  const auto* const values = weights.data<float>();
  auto* const all_codes = codes.data<uint8_t>();
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t first = block * kWeightBlock, end = std::min(depth, first + kWeightBlock);
    for (int64_t column = 0; column < columns; ++column) {
      float extreme = 0;
      for (int64_t k = first; k < end; ++k)
        extreme = std::abs(values[k * columns + column]) > std::abs(extreme) ? values[k * columns + column]
                                                                             : extreme;
      scales.data<float>()[column * blocks + block] = -extreme / zero;
      const float gain = std::abs(extreme) > qdq::kMinScale ? -zero / extreme : 0;
      for (int64_t k = first; k < end; ++k)
        all_codes[column * depth + k] =
            static_cast<uint8_t>(std::min(values[k * columns + column] * gain + zero + 0.5F, 2 * zero - 1));
    }
  }
  return builder.op(
      kBlockMatMul,
      {data, builder.add_constant(bits == 4 ? packed_nibbles(codes) : codes), builder.add_constant(scales)},
      {{"bits", bits}, {"block_size", kWeightBlock}, {"K", depth}, {"may_round", true}});
}

}  // namespace

Graph with_fixed_scales(Graph graph, const BuildOptions& options, int weight_limit) {
  qdq::prepare(graph);
  const PrecisionPlan plan = PrecisionPlan::of(options);
  const auto has_range = [&](ValueId id) { return options.ranges.contains(graph.values[id].name); };
  const qdq::Scheme scheme(graph, [&](const qdq::Unit& unit) {
    return (unit.kind != qdq::Unit::Kind::layer || plan.of(*unit.node) == Precision::int8_fixed) &&
           !unit.is_named_by(plan.kept) && std::ranges::all_of(unit.data, has_range) &&
           has_range(unit.result);
  });
  std::vector<qdq::Range> ranges;
  for (const ValueId id : scheme.observed()) {
    constexpr double kWidest = 1e37;
    const auto [low, high] = options.ranges.at(graph.values[id].name);
    ranges.push_back({static_cast<float>(std::clamp(low, -kWidest, 0.0)),
                      static_cast<float>(std::clamp(high, 0.0, kWidest))});
  }
  qdq::Rounding rounding{.grids = scheme.grids(ranges), .weight_limit = weight_limit};
  for (const qdq::Unit& unit : scheme.units()) {
    if (unit.kind == qdq::Unit::Kind::layer) rounding.inputs[unit.node] = *plan.layer_of(*unit.node);
  }
  qdq::equalise(scheme, rounding);
  return qdq::quantised_graph(scheme, rounding);
}

void round_weights(Graph& graph, const PrecisionPlan& plan) {
  rewrite(graph, [&](Builder& builder, const Node& node) -> Ids {
    const Tensor* const weights = node.is("MatMul") ? builder.constant(node.inputs[1]) : nullptr;
    if (weights == nullptr || weights->dtype() != DType::float32 || weights->rank() != 2) return {};
    const Precision precision = plan.of(node);
    if ((precision != Precision::int8_weights && precision != Precision::int4_weights) ||
        weights->size() == 0 || !qdq::Range().include(weights->values<float>()))
      return {};
    return {
        multiply_in_blocks(builder, node.inputs[0], *weights, precision == Precision::int8_weights ? 8 : 4)};
  });
  edit_subgraphs(graph, [&](Graph& subgraph) { round_weights(subgraph, plan); });
}

}  // namespace planish
