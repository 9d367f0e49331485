// The rewrites that turn standard operators into the backend's own. lowering.cpp names them and puts them in
// order.
#pragma once

#include <map>
#include <set>

#include "backends/cpu/machine.hpp"
#include "backends/cpu/operators.hpp"
#include "backends/cpu/weight_store.hpp"
#include "ops/builder.hpp"
#include "passes/fusion/channels_last.hpp"
#include "runtime/backend.hpp"

namespace planish::cpu {

std::vector<std::string> lowering_switches();
void lower_graph(Graph& graph, const LowerOptions& options);

/// What the rules that pack weights share, for one pass over one graph.
struct Packing {
  Packing(const Graph& graph, const LowerOptions& given_options, bool is_subgraph);

  /// Float32 panels of `taps` runs of `channels` rows, with their table for pairing if that suits the layer
  /// whose result stands for `source`.
  PackedWeights layer_weights(Builder& builder, ValueId panels, int64_t taps, int64_t channels,
                              int64_t columns, Precision precision, ValueId source) const;
  bool may_be_inexact(ValueId id) const { return id < must_be_exact.size() && !must_be_exact[id]; }

  const LowerOptions& options;
  /// The shape that a value of the graph is expected to have; empty if there is no telling.
  std::vector<Shape> typical_shapes;
  std::vector<bool> must_be_exact;
  bool allows_winograd, allows_pairing;
  /// Empty if no node is to be left to the planar kernels by choice.
  std::vector<bool> is_wanted_channels_last;
  machine::Target target;
  WeightStore store;
  ChannelsLast layout;
  /// By the constant that they were made from.
  std::map<ValueId, ValueId> matrices;
};

struct ConvolutionCosts {
  /// Multiply-adds in a cycle, by the direct method and by Winograd's.
  double direct_rate, winograd_rate;
  /// Of one weight as it is, and once transformed.
  double weight_bytes, point_bytes;
};

/// The indirect method or one of Winograd's for two dimensions. `weights` are Conv's. `typical_output` may be
/// empty.
ConvMethod cheapest_method(const Convolution& convolution, const Tensor& weights, Shape typical_output,
                           const ConvolutionCosts& costs, bool allows_large_tiles = true);

Ids lower_int8_layer(Builder& builder, const Node& node, Packing& packing);
Ids lower_convolution(Builder& builder, const Node& node, Packing& packing);
Ids lower_transposed_convolution(Builder& builder, const Node& node, Packing& packing);
Ids lower_depth_to_space(Builder& builder, const Node& node, Packing& packing);
Ids lower_pool(Builder& builder, const Node& node, Packing& packing);
Ids lower_roi_align(Builder& builder, const Node& node, Packing& packing);
Ids lower_matmul(Builder& builder, const Node& node, Packing& packing);
Ids lower_block_matmul(Builder& builder, const Node& node, Packing& packing);
Ids lower_grouped_matmul(Builder& builder, const Node& node, Packing& packing);
Ids lower_recurrence(Builder& builder, const Node& node, Packing& packing);

/// Null unless the value is a float32 constant with elements.
const Tensor* float_weights(const Builder& builder, ValueId id);

/// Whether the value is likely to have many zeros. A guess will do, since it decides only how fast a layer
/// is.
bool is_rectified(const Builder& builder, ValueId id);

/// For panels that hold a float32 matrix of `channels` by `columns`.
PackedWeights fp32_weights(ValueId panels, int64_t channels, int64_t columns);

Ids gather_reduced_axes(Builder& builder, const Node& node);
Ids fuse_attention(Builder& builder, const Node& node);
Ids spell_unfused_attention(Builder& builder, const Node& node);
Ids absorb_transposes(Builder& builder, const Node& node);
Ids fuse_integer_scale(Builder& builder, const Node& node);
Ids fuse_quantisation(Builder& builder, const Node& node);
Ids share_heads(Builder& builder, const Node& node);
Ids fuse_epilogue(Builder& builder, const Node& node);
Ids fuse_gates(Builder& builder, const Node& node);
Ids fuse_bottleneck(Builder& builder, const Node& node);
Ids fuse_int8_bottleneck(Builder& builder, const Node& node);
Ids skip_zeros(Builder& builder, const Node& node);
Ids join_rows(Builder& builder, const Node& node);
Ids spell_out(Builder& builder, const Node& node);
Ids fuse_elementwise(Builder& builder, const Node& node);
Ids read_packed_heads(Builder& builder, const Node& node);
Ids fuse_cache_append(Builder& builder, const Node& node);

/// These are passes, since each must first find how values are read later on.
void skip_padding(Graph& graph);
void find_key_ranges(Graph& graph);
void fuse_row_means(Graph& graph);
void keep_bf16_activations(Graph& graph);

}  // namespace planish::cpu
