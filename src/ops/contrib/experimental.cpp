// The operators that ONNX marked as experimental and removed in opset 10. Early converters wrote them.
#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/support/term.hpp"

namespace planish {
namespace {

Ids expand_affine(Builder& builder, const Node& node) {
  const Term x(builder, node.inputs[0]);
  return ids_of({x * x.scalar(node.attrs.get_float("alpha", 1)) + x.scalar(node.attrs.get_float("beta", 0))});
}

Ids expand_scale(Builder& builder, const Node& node) {
  const Term x(builder, node.inputs[0]);
  return ids_of({x * x.scalar(node.attrs.get_float("scale", 1))});
}

/// alpha * f(beta * x).
Ids expand_scaled_activation(Builder& builder, const Node& node) {
  const Term x(builder, node.inputs[0]);
  const Term inner = x * x.scalar(node.attrs.get_float("beta"));
  return ids_of(
      {inner.op(node.op == "ScaledTanh" ? "Tanh" : "Softplus") * x.scalar(node.attrs.get_float("alpha"))});
}

Term image_input(Builder& builder, const Node& node) {
  const Term x(builder, node.inputs[0]);
  require(x.rank() == 4, "the input must have the shape [N,C,H,W], not {}", x.shape());
  return x;
}

Ids expand_image_scaler(Builder& builder, const Node& node) {
  const Term x = image_input(builder, node);
  const Term scaled = x * x.scalar(node.attrs.get_float("scale", 1));
  const std::vector<float>& bias = node.attrs.get_floats("bias");
  if (bias.empty()) return {scaled.id()};
  unify(x.dim(1), std::ssize(bias), "the channels and the size of the bias");
  const Term by_channel(builder, builder.add_constant(tensor_of(bias, {std::ssize(bias), 1, 1})));
  return ids_of({scaled + by_channel.cast(x.dtype())});
}

Ids expand_crop(Builder& builder, const Node& node) {
  Term x = image_input(builder, node);
  const Ints &border = node.attrs.get_ints("border"), &size = node.attrs.get_ints("scale");
  require(border.size() == 4, "border must hold left, top, right and bottom, but is {}", border);
  require(size.empty() || size.size() == 2, "scale must hold a height and a width, but is {}", size);
  for (const int64_t axis : {2, 3}) {
    const int64_t first = border[3 - axis];
    // The size that is kept, or else the far border.
    const int64_t next = size.empty() ? border[5 - axis] : size[axis - 2];
    const Dim needed = Dim(first) + Dim(next);
    require(first >= 0 && next >= 0 && !(x.dim(axis).is_constant() && needed.value() > x.dim(axis).value()),
            "the crop does not lie inside an image of shape {}", x.shape());
    x = x.slice(axis, x.ints({first}),
                size.empty() ? x.size(axis) - x.ints({next}) : x.ints({needed.value()}));
  }
  return {x.id()};
}

Ids expand_dynamic_slice(Builder& builder, const Node& node) {
  return {builder.op("Slice", node.inputs)};
}

Ids expand_constant_fill(Builder& builder, const Node& node) {
  const Attributes& attrs = node.attrs;
  const Term like(builder, node.input(0));
  const Term shape = !like ? Term(builder, builder.add_ints(attrs.get_ints("shape")))
                     : attrs.get_bool("input_as_shape") ? like.cast(DType::int64)
                                                        : like.op("Shape");
  const Tensor value = scalar_tensor(attrs.get_float("value", 0), DType::float32);
  return ids_of(
      {concat({shape, shape.ints(attrs.get_ints("extra_shape"))})
           .op("ConstantOfShape", {}, {{"value", value}})
           .op("Cast", {}, {{"to", attrs.get_int("dtype", static_cast<int64_t>(DType::float32))}})});
}

Ids upgrade_mean_variance_normalization(Builder& builder, const Node& node) {
  const Term x = image_input(builder, node);
  const Ints axes = node.attrs.get_bool("across_channels") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  return ids_of({node.attrs.get_bool("normalize_variance", true)
                     ? x.op("MeanVarianceNormalization", {}, {{"axes", axes}})
                     : x - x.op("ReduceMean", {x.ints(axes)})});
}

}  // namespace

OpList experimental_operators() {
  // ONNX Runtime does not check the attributes of these, and old files have stray ones.
  const auto lenient = [](std::string_view name, Ids (*expand)(Builder&, const Node&), Arity inputs = {}) {
    return OpDef{.name = name, .inputs = inputs, .attributes = kAnyAttributes, .expand = expand};
  };
  return {
      lenient("Affine", expand_affine),
      lenient("ConstantFill", expand_constant_fill, {0, 1}),
      lenient("Crop", expand_crop),
      lenient("DynamicSlice", expand_dynamic_slice, {3, 4}),
      lenient("ImageScaler", expand_image_scaler),
      lenient("ParametricSoftplus", expand_scaled_activation),
      lenient("Scale", expand_scale),
      lenient("ScaledTanh", expand_scaled_activation),
      {.name = "MeanVarianceNormalization",
       .attributes = "across_channels normalize_variance",
       .expand = upgrade_mean_variance_normalization},
  };
}

}  // namespace planish
