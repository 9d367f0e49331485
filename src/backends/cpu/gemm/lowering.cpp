// Matrix products: with weights, in recurrent layers, and in attention.
#include "backends/cpu/lowering.hpp"
#include "backends/cpu/matrices.hpp"
#include "backends/cpu/steps.hpp"
#include "ops/nn/recurrent.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/queries.hpp"
#include "passes/fusion/attention.hpp"

namespace planish::cpu {
namespace {

bool keeps_last_axis(const Ints& permutation) {
  return permutation.back() + 1 == std::ssize(permutation);
}

/// Reads input `i` from before its Transpose, if it has one. All but the right-hand side of the first product
/// must keep their rows dense.
bool read_through_transpose(const Builder& builder, size_t i, Ids& inputs, Attributes& attrs) {
  const Node* const transpose = builder.producer(inputs[i]);
  if (transpose == nullptr || !transpose->is("Transpose") || builder.rank(inputs[i]) < 2) return false;
  const Ints permutation = permutation_of(builder, *transpose);
  if (i != 1 && !keeps_last_axis(permutation)) return false;
  attrs.set({text("perm{}", i), permutation});
  inputs[i] = transpose->inputs[0];
  return true;
}

/// What an input of an Attention is made from by repeating each head, as exporters spell it: [batch, heads,
/// 1, tokens, size] is expanded along its third axis, which then joins the second. Otherwise `kNoValue`.
ValueId unrepeated(const Builder& builder, const Node& attention, size_t i) {
  const Ints& permutation = attention.attrs.get_ints(text("perm{}", i));
  if (!permutation.empty() && permutation != Ints{0, 1, 3, 2}) return kNoValue;
  const Node* const merge = builder.producer(attention.inputs[i]);
  const Node* const expand =
      merge != nullptr && merge->def->is_view ? builder.producer(merge->inputs[0]) : nullptr;
  const Node* const split =
      expand != nullptr && expand->is("Expand") ? builder.producer(expand->inputs[0]) : nullptr;
  if (split == nullptr || !split->def->is_view) return kNoValue;
  const Dims& x = builder.shape(split->inputs[0]);
  const Dims& repeated = builder.shape(expand->output());
  const bool repeats = x.size() == 4 && repeated.size() == 5 &&
                       builder.shape(split->output()) == Dims{x[0], x[1], 1, x[2], x[3]} &&
                       repeated == Dims{x[0], x[1], repeated[2], x[2], x[3]} &&
                       builder.shape(merge->output()) == Dims{x[0], x[1] * repeated[2], x[2], x[3]};
  return repeats ? split->inputs[0] : kNoValue;
}

/// W's and R's halves of B, summed, or for GRU apart: its reset gate scales R's half.
std::array<Tensor, 2> recurrent_biases(const Tensor* given, int64_t directions, int64_t width, bool sums) {
  std::array biases{Tensor::zeros(DType::float32, {directions * width}),
                    Tensor::zeros(DType::float32, {directions * width})};
  for (int64_t i = 0; given != nullptr && i < given->size(); ++i) {
    const int64_t half = i / width % 2;
    biases[sums ? 0 : half].data<float>()[i / (2 * width) * width + i % width] += given->data<float>()[i];
  }
  for (Tensor& bias : biases) bias = padded_bias(&bias, directions * width);
  return biases;
}

}  // namespace

Ids lower_matmul(Builder& builder, const Node& node, Packing& packing) {
  const Tensor* const weights = node.is("MatMul") ? float_weights(builder, node.inputs[1]) : nullptr;
  if (weights == nullptr || weights->rank() != 2) return {};
  const int64_t columns = weights->dim(1);
  const auto [packed, is_new] = packing.matrices.try_emplace(node.inputs[1]);
  if (is_new)
    packed->second = builder.add_constant(
        packing.store.matrices(weights->data<float>(), weights->dim(0), columns, columns, 1));
  return {builder.op(ops::kDense, {node.inputs[0], packed->second}, {{"columns", columns}})};
}

Ids lower_grouped_matmul(Builder& builder, const Node& node, Packing& packing) {
  const Tensor* const weights = node.is("GroupedMatMul") ? float_weights(builder, node.inputs[1]) : nullptr;
  if (weights == nullptr) return {};
  const bool is_by_column = node.attrs.get_bool("transB");
  const int64_t groups = weights->dim(0), depth = weights->dim(is_by_column ? 2 : 1),
                columns = weights->dim(is_by_column ? 1 : 2);
  const Tensor packed =
      packing.store.matrices(weights->data<float>(), depth, columns, is_by_column ? 1 : columns,
                             is_by_column ? depth : 1, groups, depth * columns);
  const ValueId choices = cast_to(builder, node.inputs[2], DType::int64);
  const ValueId y = builder.op(ops::kGroupedDense, {node.inputs[0], builder.add_constant(packed), choices},
                               {{"groups", groups}, {"K", depth}, {"columns", columns}});
  return {node.input(3) == kNoValue
              ? y
              : builder.op("Add", {y, builder.op("Gather", {node.inputs[3], choices})})};
}

Ids lower_recurrence(Builder& builder, const Node& node, Packing& packing) {
  namespace input = recurrent_input;
  if (!node.is("LSTM") && !node.is("GRU")) return {};
  const Recurrence layer(node);
  const Tensor* const w = float_weights(builder, node.input(input::weights));
  const Tensor* const r = float_weights(builder, node.input(input::recurrence));
  const Tensor* const b = builder.constant(node.input(input::bias));
  const ValueId lengths = node.input(input::lengths);
  const bool is_lstm = layer.cell == Recurrence::Cell::lstm;
  if (w == nullptr || r == nullptr || (b == nullptr && node.input(input::bias) != kNoValue) ||
      (lengths != kNoValue && builder.dtype(lengths) != DType::int32) || !layer.is_plain() ||
      node.input(input::peepholes) != kNoValue || (!is_lstm && !layer.linear_before_reset)) {
    return {};
  }
  const int64_t directions = w->dim(0), width = w->dim(1), features = w->dim(2), hidden = r->dim(2);
  const auto [input_bias, state_bias] = recurrent_biases(b, directions, width, is_lstm);
  const Tensor packed_w = packing.store.matrices(w->data<float>(), features, directions * width, 1, features);
  const Tensor packed_r =
      packing.store.matrices(r->data<float>(), hidden, width, 1, hidden, directions, width * hidden);
  const ValueId projected = builder.op(
      ops::kDense, {node.inputs[0], builder.add_constant(packed_w), builder.add_constant(input_bias)},
      {{"columns", directions * width}});
  return builder.op(
      ops::kRecurrence,
      {projected, builder.add_constant(packed_r), is_lstm ? kNoValue : builder.add_constant(state_bias),
       lengths, node.input(input::hidden), node.input(input::cell)},
      {{"directions", directions}, {"hidden_size", hidden}, {"is_reversed", layer.runs_backwards(0)}},
      node.outputs.size());
}

Ids fuse_attention(Builder& builder, const Node& node) {
  if (builder.dtype(node.output()) != DType::float32) return {};
  return fuse_attention_as(ops::kAttention, builder, node);
}

Ids share_heads(Builder& builder, const Node& node) {
  if (!node.is(ops::kAttention)) return {};
  Node shared = node;
  for (const size_t i : {1U, 2U}) {
    shared.inputs[i] = unrepeated(builder, node, i);
    if (shared.inputs[i] == kNoValue) return {};
  }
  const int64_t heads = builder.shape(node.inputs[1])[1].value();
  const int64_t key_heads = builder.shape(shared.inputs[1])[1].value();
  if (heads == 0 || builder.rank(node.output()) != 4 || builder.shape(node.inputs[2])[1] != heads ||
      builder.shape(shared.inputs[2])[1] != key_heads)
    return {};
  shared.attrs.set({"group", heads / key_heads});
  return builder.copy(shared, shared.inputs);
}

Ids absorb_transposes(Builder& builder, const Node& node) {
  if (node.is("Transpose")) {
    const Node* const attention = sole_producer(builder, node.inputs[0]);
    if (attention == nullptr || !attention->is(ops::kAttention) || attention->attrs.has("perm")) return {};
    const Ints permutation = permutation_of(builder, node);
    if (!keeps_last_axis(permutation)) return {};
    Attributes attrs = attention->attrs;
    attrs.set({"perm", permutation});
    return {builder.op(ops::kAttention, attention->inputs, std::move(attrs))};
  }
  const bool is_matmul = node.is("MatMul") && builder.dtype(node.output()) == DType::float32;
  if (!is_matmul && !node.is(ops::kAttention)) return {};
  Ids inputs = node.inputs;
  Attributes attrs = is_matmul ? Attributes() : node.attrs;
  bool any_read = false;
  for (size_t i = 0; i < (is_matmul ? 2U : 3U); ++i)
    any_read = read_through_transpose(builder, i, inputs, attrs) || any_read;
  if (!any_read) return {};
  return {builder.op(is_matmul ? ops::kMatMul : ops::kAttention, std::move(inputs), std::move(attrs))};
}

}  // namespace planish::cpu
