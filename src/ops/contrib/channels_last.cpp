// Operators on images whose channels come last. Lowering cancels the transpositions around them.
#include <algorithm>

#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"
#include "ops/support/spelling.hpp"

namespace planish {

Term to_channels_first(Term image) {
  Ints order = axis_range(0, image.rank());
  require(order.size() > 2, "an image needs three axes or more, but this has {}", order.size());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return image.transpose(order);
}

Term to_channels_last(Term image) {
  Ints order = axis_range(0, image.rank());
  require(order.size() > 2, "an image needs three axes or more, but this has {}", order.size());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return image.transpose(order);
}

namespace {

/// Its weights have their channels last too, though its schema does not say so.
Ids expand_nhwc_conv(Builder& builder, const Node& node) {
  const auto [x, weights, bias] = input_terms<3>(builder, node);
  return ids_of(
      {to_channels_last(to_channels_first(x).op("Conv", {to_channels_first(weights), bias}, node.attrs))});
}

Ids expand_nhwc_fused_conv(Builder& builder, const Node& node) {
  const auto [x, weights, bias, residual] = input_terms<4>(builder, node);
  return ids_of({to_channels_last(to_channels_first(x).op(
      "com.microsoft::FusedConv", {weights, bias, residual ? to_channels_first(residual) : residual},
      node.attrs))});
}

Ids expand_nhwc_max_pool(Builder& builder, const Node& node) {
  return ids_of(
      {to_channels_last(to_channels_first({builder, node.inputs[0]}).op("MaxPool", {}, node.attrs))});
}

Ids expand_contrib_qlinear_conv(Builder& builder, const Node& node) {
  const Attributes geometry = without(node.attrs, {"channels_last"});
  if (!node.attrs.get_bool("channels_last")) return {builder.op("QLinearConv", node.inputs, geometry)};
  Ids inputs = node.inputs;
  inputs[0] = to_channels_first({builder, inputs[0]}).id();
  return ids_of({to_channels_last({builder, builder.op("QLinearConv", inputs, geometry)})});
}

/// GroupNorm, and SkipGroupNorm, which first adds a skip and a bias.
Ids expand_contrib_group_norm(Builder& builder, const Node& node) {
  const auto [x, gamma, beta, skip, bias] = input_terms<5>(builder, node);
  const bool is_last = node.attrs.get_bool("channels_last", true);
  const int64_t activation = node.attrs.get_int("activation");
  require(activation == 0 || activation == 1, "activation must be 0 for none or 1 for SiLU, not {}",
          activation);
  require(x.rank() == 4, "the input must have rank 4, but its shape is {}", x.shape());
  Term sum = widened(x);
  if (skip) sum = sum + widened(skip.rank() == 2 ? skip.unsqueeze(is_last ? Ints{1, 2} : Ints{2, 3}) : skip);
  if (bias) sum = sum + widened(is_last ? bias : bias.unsqueeze({1, 2}));
  Term y = (is_last ? to_channels_first(sum) : sum)
               .op("GroupNormalization", {gamma.cast(sum.dtype()), beta.cast(sum.dtype())},
                   {{"num_groups", node.attrs.get_int("groups")},
                    {"epsilon", node.attrs.get_float("epsilon", 1e-5F)}});
  if (activation == 1) y = y.op("Swish");
  return ids_of({(is_last ? to_channels_last(y) : y).cast(x.dtype()), sum.cast(x.dtype())});
}

}  // namespace

OpList channels_last_operators() {
  constexpr std::string_view kGroupNormAttributes = "activation channels_last epsilon groups";
  return {
      microsoft_composite("GroupNorm", {3}, expand_contrib_group_norm, kGroupNormAttributes),
      microsoft_composite("SkipGroupNorm", {4, 5}, expand_contrib_group_norm, kGroupNormAttributes, {1, 2}),
      microsoft_composite("NhwcConv", {2, 3}, expand_nhwc_conv,
                          "auto_pad dilations group kernel_shape pads strides"),
      microsoft_composite("NhwcFusedConv", {2, 4}, expand_nhwc_fused_conv,
                          "activation activation_params auto_pad dilations group kernel_shape pads strides"),
      microsoft_composite("NhwcMaxPool", {1}, expand_nhwc_max_pool,
                          "auto_pad ceil_mode dilations kernel_shape pads strides"),
      microsoft_composite("QLinearConv", {8, 9}, expand_contrib_qlinear_conv,
                          "auto_pad channels_last dilations group kernel_shape pads strides"),
  };
}

}  // namespace planish
