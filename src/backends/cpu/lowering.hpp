// The rewrites that turn standard operators into the backend's own. lowering.cpp names them and puts them in
// order.
#pragma once

#include <map>
#include <set>

#include "backends/cpu/steps.hpp"
#include "backends/cpu/weight_store.hpp"
#include "ops/builder.hpp"
#include "passes/fusion/channels_last.hpp"
#include "runtime/backend.hpp"

namespace planish::cpu {

std::vector<std::string> lowering_switches();
void lower_graph(Graph& graph, const LowerOptions& options);

/// What the rules that pack weights share, for one geometry over one graph.
struct Packing {
  Packing(const Graph& graph, const LowerOptions& wishes, bool is_subgraph);

  const LowerOptions& options;
  /// The shape that a value of the graph is expected to have; empty if there is no telling.
  std::vector<Shape> typical_shapes;
  /// Empty if Winograd's method is switched off.
  std::vector<bool> must_be_exact;
  /// Whether most processors of the target have a dot product of bytes.
  bool expects_byte_products;
  WeightStore store;
  ChannelsLast layout;
  /// By the constant that they were made from.
  std::map<ValueId, ValueId> matrices;
};

struct ConvolutionCosts {
  double multiply_adds_per_cycle;
  /// Of one weight as it is, and once transformed.
  double weight_bytes, point_bytes;
  /// How many times as many multiply-adds the direct method does in a cycle.
  double direct_speedup = 1;
};

/// The indirect method or one of Winograd's, for a Conv's attributes and weights. `typical_output` may be
/// empty.
ConvMethod cheapest_method(const Attributes& attrs, const Tensor& weights, Shape typical_output,
                           const ConvolutionCosts& costs, bool allows_large_tiles = true);

Ids lower_integer_product(Builder& builder, const Node& node, Packing& packing);
Ids lower_convolution(Builder& builder, const Node& node, Packing& packing);
Ids lower_transposed_convolution(Builder& builder, const Node& node, Packing& packing);
Ids lower_pool(Builder& builder, const Node& node, Packing& packing);
Ids lower_matmul(Builder& builder, const Node& node, Packing& packing);
Ids lower_block_matmul(Builder& builder, const Node& node, Packing& packing);
Ids lower_grouped_matmul(Builder& builder, const Node& node, Packing& packing);
Ids lower_recurrence(Builder& builder, const Node& node, Packing& packing);

/// Null unless the value is a float32 constant with elements.
const Tensor* float_weights(const Builder& builder, ValueId id);

Ids fuse_attention(Builder& builder, const Node& node);
Ids absorb_transposes(Builder& builder, const Node& node);
Ids fuse_integer_scale(Builder& builder, const Node& node);
Ids fuse_quantisation(Builder& builder, const Node& node);
Ids share_heads(Builder& builder, const Node& node);
Ids fuse_epilogue(Builder& builder, const Node& node);
Ids fuse_gates(Builder& builder, const Node& node);
Ids fuse_bottleneck(Builder& builder, const Node& node);
Ids skip_zeros(Builder& builder, const Node& node);
Ids fuse_elementwise(Builder& builder, const Node& node);

/// Not a rule, since the node that it leaves takes over the outputs of earlier ones.
void fuse_cache_appends(Graph& graph);
/// Nor is this, which gives an earlier node another output.
void fuse_line_means(Graph& graph);

}  // namespace planish::cpu
