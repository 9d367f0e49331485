// What converters wrote in ONNX Runtime's domain while the standard had no way to say it.
#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"
#include "ops/support/choice.hpp"
#include "ops/support/spelling.hpp"
#include "ops/support/term.hpp"

namespace planish {
namespace {

Ids expand_copy(Builder& /*builder*/, const Node& node) {
  return node.inputs;
}

Ids expand_contrib_range(Builder& builder, const Node& node) {
  const auto [start, limit, delta] = input_terms<3>(builder, node);
  return ids_of(
      {start.reshape({}).op("Range", {limit.reshape({}), delta ? delta.reshape({}) : start.scalar(1)})});
}

Ids expand_contrib_pad(Builder& builder, const Node& node) {
  const auto [x, pads, value] = input_terms<3>(builder, node);
  return ids_of({x.op("Pad", {pads.reshape({-1}), value ? value.reshape({}) : value}, node.attrs)});
}

Ids expand_contrib_gather_nd(Builder& builder, const Node& node) {
  return {builder.op("GatherND", {node.inputs[0], cast_to(builder, node.inputs[1], DType::int64)})};
}

Ids expand_contrib_grid_sample(Builder& builder, const Node& node) {
  constexpr std::array<std::string_view, 3> kStandardModes{"linear", "nearest", "cubic"};
  Attributes attrs = node.attrs;
  attrs.set({"mode", kStandardModes[choice_of(attrs, "mode", {"bilinear", "nearest", "bicubic"})]});
  return {builder.op("GridSample", node.inputs, attrs)};
}

Ids expand_contrib_unique(Builder& builder, const Node& node) {
  const Ids results = builder.op("Unique", node.inputs, {{"sorted", 0}}, 4);
  return {results[0], results[2], results[3]};
}

Ids expand_expand_dims(Builder& builder, const Node& node) {
  const auto [x, axis] = input_terms<2>(builder, node);
  return ids_of({x.op("Unsqueeze", {axis.cast(DType::int64).reshape({1})})});
}

Ids expand_matmul_integer16(Builder& builder, const Node& node) {
  const auto [a, b] = input_terms<2>(builder, node);
  const DType sums = a.dtype() == DType::uint16 && b.dtype() == DType::uint16 ? DType::uint32 : DType::int32;
  return ids_of({a.cast(sums).op("MatMul", {b.cast(sums)})});
}

/// A transposed convolution's pads are what it crops from its full result.
Ids expand_dynamically_padded(Builder& builder, const Node& node) {
  const auto [x, weights, pads, bias] = input_terms<4>(builder, node);
  if (!pads || node.attrs.get_string("auto_pad", "NOTSET") != "NOTSET")
    return ids_of({x.op("ConvTranspose", {weights, bias}, node.attrs)});
  const Term full = x.op("ConvTranspose", {weights, bias}, node.attrs);
  return ids_of({full.op("Pad", {pads.scalar(0) - pads, Term(), x.ints(axis_range(2, weights.rank()))})});
}

/// PyTorch's `Tensor.unfold`: windows along one axis, whose contents become a new last axis.
Ids expand_unfold_tensor(Builder& builder, const Node& node) {
  const Term x(builder, node.inputs[0]);
  const auto axis = static_cast<int64_t>(normalise_axis(node.attrs.get_int("dim", -1), x.rank()));
  const int64_t size = node.attrs.get_int("size"), step = node.attrs.get_int("step", 1);
  require(size > 0 && step > 0 && !(x.dim(axis).is_constant() && x.dim(axis).value() < size),
          "cannot take windows of size {} and step {} from an axis of size {}", size, step, x.dim(axis));
  const Term count = (x.size(axis) - x.ints({size})) / x.ints({step}) + x.ints({1});
  const Term positions = (count_up(count) * x.ints({step})).unsqueeze({1}) + count_up(x.ints({size}));
  Ints order = axis_range(0, x.rank() + 1);
  order.erase(order.begin() + axis + 1);
  order.push_back(axis + 1);
  return ids_of({x.op("Gather", {positions}, {{"axis", axis}}).transpose(order)});
}

}  // namespace

OpList precursor_operators() {
  return {
      // A model saved from a session on a GPU has these where its values crossed over.
      {.name = "MemcpyFromHost", .expand = expand_copy, .takes_containers = true},
      {.name = "MemcpyToHost", .expand = expand_copy, .takes_containers = true},
      microsoft_composite("ConvTransposeWithDynamicPads", {2, 4}, expand_dynamically_padded,
                          "auto_pad dilations group kernel_shape output_padding strides"),
      microsoft_composite("ExpandDims", {2}, expand_expand_dims),
      microsoft_composite("GatherND", {2}, expand_contrib_gather_nd),
      microsoft_composite("GridSample", {2}, expand_contrib_grid_sample, "align_corners mode padding_mode"),
      microsoft_composite("MatMulInteger16", {2}, expand_matmul_integer16),
      microsoft_composite("Pad", {2, 3}, expand_contrib_pad, "mode"),
      microsoft_composite("Range", {2, 3}, expand_contrib_range),
      microsoft_composite("Trilu", {1, 2}, expand_to_standard, "upper"),
      microsoft_composite("UnfoldTensor", {1}, expand_unfold_tensor, "dim size step"),
      microsoft_composite("Unique", {1}, expand_contrib_unique, {}, {1, 3}),
  };
}

}  // namespace planish
