// Operators that make a tensor out of attributes and sizes.
#include "base/convert.hpp"
#include "ops/builder.hpp"
#include "ops/families.hpp"
#include "ops/movement/common.hpp"

namespace planish {
namespace {

Ids expand_constant(Builder& builder, const Node& node) {
  require(node.attrs.size() == 1, "needs exactly one value attribute, but has {}", node.attrs.size());
  const Attribute& value = *node.attrs.begin();
  const auto listed = [&](const auto& elements) {
    return builder.add_constant(value.is_list ? tensor_of(elements) : tensor_of(elements, {}));
  };
  switch (value.kind) {
    case Attribute::Kind::integer:
      return {listed(value.ints)};
    case Attribute::Kind::real:
      return {listed(value.floats)};
    case Attribute::Kind::string:
      return {listed(value.strings)};
    default:
      return {builder.add_constant(node.attrs.get_tensor(value.name))};
  }
}

Tensor fill_value(const Attributes& attrs) {
  return attrs.has("value") ? attrs.get_tensor("value") : scalar_tensor(0, DType::float32);
}

void infer_constant_of_shape(InferContext& ctx) {
  const Tensor value = fill_value(ctx.attrs());
  require(value.size() == 1, "the value must have one element, but its shape is {}", value.shape());
  ctx.set_dtype(0, value.dtype());
  ctx.set_shape(0, ctx.elements(0));
}

void run_constant_of_shape(KernelContext& ctx) {
  fill_with(ctx.output(0), fill_value(ctx.attrs()));
}

}  // namespace

OpList constant_operators() {
  return {
      {.name = "Constant", .inputs = {0}, .attributes = kAnyAttributes, .expand = expand_constant},
      {.name = "ConstantOfShape",
       .since = 9,
       .attributes = "value",
       .infer = infer_constant_of_shape,
       .run = run_constant_of_shape,
       .shape_input = 0},
  };
}

}  // namespace planish
