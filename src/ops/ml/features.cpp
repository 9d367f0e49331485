// Operators that prepare features for a model.
#include <cmath>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/families.hpp"
#include "ops/ml/common.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

/// One value for each feature, or a scalar for all, which leaves the input's rank as it is.
ValueId per_feature(Builder& builder, const Tensor& values, DType dtype) {
  require(values.size() > 0, "needs one value, or one for each feature, but has none");
  return builder.add_constant(converted(values.size() == 1 ? values.reshaped({}) : values, dtype));
}

/// Results are float32, but anything wider is rounded only at the end.
DType working_type(DType input) {
  return input == DType::float32 ? input : DType::float64;
}

Ids expand_binarizer(Builder& builder, const Node& node) {
  const DType dtype = builder.dtype(node.input(0));
  const ValueId threshold = builder.add_scalar(node.attrs.get_float("threshold", 0), working_type(dtype));
  return {cast_to(builder,
                  builder.op("Greater", {cast_to(builder, node.input(0), working_type(dtype)), threshold}),
                  dtype)};
}

Ids expand_imputer(Builder& builder, const Node& node) {
  const ValueId x = node.input(0);
  const DType dtype = builder.dtype(x);
  const Tensor replaced = is_float(dtype)
                              ? scalar_tensor(node.attrs.get_float("replaced_value_float", 0), dtype)
                              : tensor_of(Ints{node.attrs.get_int("replaced_value_int64", 0)});
  const ValueId is_missing = std::isnan(to_double(replaced))
                                 ? builder.op("IsNaN", {x})
                                 : builder.op("Equal", {x, per_feature(builder, replaced, dtype)});
  const Tensor imputed = listed_tensor(node.attrs, {"imputed_value_floats", "imputed_value_int64s"});
  return {builder.op("Where", {is_missing, per_feature(builder, imputed, dtype), x})};
}

Ids expand_scaler(Builder& builder, const Node& node) {
  const DType dtype = working_type(builder.dtype(node.input(0)));
  ValueId x = cast_to(builder, node.input(0), dtype);
  for (const auto& [name, op] : {std::pair{"offset", "Sub"}, {"scale", "Mul"}}) {
    const std::vector<float>& values = node.attrs.get_floats(name);
    if (!values.empty()) x = builder.op(op, {x, per_feature(builder, tensor_of(values), dtype)});
  }
  return {cast_to(builder, x, DType::float32)};
}

Ids expand_normalizer(Builder& builder, const Node& node) {
  constexpr std::array kReductions{"ReduceMax", "ReduceL1", "ReduceL2"};
  const size_t norm = choice_of(node.attrs, "norm", {"MAX", "L1", "L2"});
  const DType dtype = working_type(builder.dtype(node.input(0)));
  const ValueId x = cast_to(builder, node.input(0), dtype);
  const ValueId size = builder.op(kReductions[norm], {x, builder.add_ints({-1})});
  const ValueId is_zero = builder.op("Equal", {size, builder.add_scalar(0, dtype)});
  const ValueId divisor = builder.op("Where", {is_zero, builder.add_scalar(1, dtype), size});
  return {cast_to(builder, builder.op("Div", {x, divisor}), DType::float32)};
}

Ids expand_feature_vectorizer(Builder& builder, const Node& node) {
  const Ints& widths = node.attrs.get_ints("inputdimensions");
  require(widths.empty() || widths.size() == node.inputs.size(), "has {} inputs but {} inputdimensions",
          node.inputs.size(), widths.size());
  Ids parts;
  for (const ValueId input : node.inputs) {
    ValueId rows = cast_to(builder, as_rows(builder, input), DType::float32);
    // An input is cut, or filled with zeros, to its stated width.
    if (!widths.empty() && builder.shape(rows)[1] != widths[parts.size()]) {
      const ValueId width = builder.op("Shape", {rows}, {{"start", 1}});
      const ValueId lacking = builder.op("Sub", {builder.add_ints({widths[parts.size()]}), width});
      rows = builder.op("Pad",
                        {rows, builder.op("Concat", {builder.add_ints({0, 0, 0}), lacking}, {{"axis", 0}})});
    }
    parts.push_back(rows);
  }
  return {builder.op("Concat", parts, {{"axis", 1}})};
}

void infer_array_feature_extractor(InferContext& ctx) {
  Dims shape = ctx.shape(0);
  require(!shape.empty(), "cannot select from a scalar");
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  shape.back() = product(ctx.shape(1));
  ctx.set_shape(0, shape);
}

void run_array_feature_extractor(KernelContext& ctx) {
  const Tensor& x = ctx.input(0);
  const Ints indices = to_ints(ctx.input(1));
  Tensor& output = ctx.output(0);
  const std::array rows{product(x.shape(), 0, x.rank() - 1)};
  const std::array width{x.dim(-1)};
  const std::array count{output.dim(-1)};
  for (int64_t i = 0; i < count[0]; ++i) {
    require(indices[i] >= 0 && indices[i] < width[0], "the index {} is out of range for {} features",
            indices[i], width[0]);
    strided_copy(x.dtype(), rows, element_at(x, indices[i]), width, element_at(output, i), count);
  }
}

}  // namespace

OpList feature_operators() {
  return {
      {.domain = kMlDomain,
       .name = "ArrayFeatureExtractor",
       .inputs = {2},
       .infer = infer_array_feature_extractor,
       .run = run_array_feature_extractor},
      {.domain = kMlDomain, .name = "Binarizer", .attributes = "threshold", .expand = expand_binarizer},
      {.domain = kMlDomain,
       .name = "FeatureVectorizer",
       .inputs = {1, kAnyCount},
       .attributes = "inputdimensions",
       .expand = expand_feature_vectorizer},
      {.domain = kMlDomain,
       .name = "Imputer",
       .attributes = "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
       .expand = expand_imputer},
      {.domain = kMlDomain, .name = "Normalizer", .attributes = "norm", .expand = expand_normalizer},
      {.domain = kMlDomain, .name = "Scaler", .attributes = "offset scale", .expand = expand_scaler},
  };
}

}  // namespace planish
