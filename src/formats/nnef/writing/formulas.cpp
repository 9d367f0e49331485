// Activations, reductions, normalisations and MatMuls that NNEF lacks, or that tract does not load.
#include <cmath>

#include "formats/nnef/writing/lowering.hpp"
#include "ops/math/reduction.hpp"
#include "ops/support/spelling.hpp"

namespace planish::nnef {
namespace {

Term activation(const Node& node, Term x, Term second, Term third) {
  const auto number = [&](double value) { return x.scalar(value); };
  const auto attribute = [&](std::string_view name, float fallback) {
    return number(node.attrs.get_float(name, fallback));
  };
  if (node.is("Relu")) return x.op("Max", {number(0)});
  if (node.is("Reciprocal")) return number(1) / x;
  if (node.is("Clip")) {
    const Term raised = second ? x.op("Max", {second}) : x;
    return third ? raised.op("Min", {third}) : raised;
  }
  if (node.is("PRelu")) return where(x < number(0), x * second, x);
  if (node.is("LeakyRelu")) return where(x < number(0), x * attribute("alpha", 0.01F), x);
  if (node.is("Elu")) return where(x < number(0), (x.op("Exp") - number(1)) * attribute("alpha", 1), x);
  if (node.is("Selu")) {
    return x.op("Elu", {}, {{"alpha", node.attrs.get_float("alpha", 1.67326319F)}}) *
           attribute("gamma", 1.05070102F);
  }
  if (node.is("Swish")) return x * (x * attribute("alpha", 1)).op("Sigmoid");
  if (node.is("Softsign")) return x / (x.op("Abs") + number(1));
  if (node.is("Softplus")) return x.op("Relu") + (x.op("Abs").op("Neg").op("Exp") + number(1)).op("Log");
  if (node.is("Mish")) return x * x.op("Softplus").op("Tanh");
  if (node.is("HardSigmoid"))
    return (x * attribute("alpha", 0.2F) + attribute("beta", 0.5F)).op("Clip", {number(0), number(1)});
  if (node.is("HardSwish")) return x * x.op("HardSigmoid", {}, {{"alpha", 1.0F / 6}});
  if (node.is("IsNaN")) return x.op("Equal", {x}).op("Not");
  if (!node.is("Gelu")) return {};
  const Term curve = node.attrs.get_string("approximate", "none") == "tanh"
                         ? ((x + x * x * x * number(0.044715)) * number(0.7978845608028654)).op("Tanh")
                         : (x * number(std::sqrt(0.5))).op("Erf");
  return x * number(0.5) * (curve + number(1));
}

Term reduced(Term x, std::string_view op, const Ints& axes) {
  return x.op(op, {x.ints(axes)});
}

Term reduction(const Node& node, Term x) {
  if (node.is("GlobalAveragePool")) return reduced(x, "ReduceMean", axis_range(2, x.rank()));
  if (node.is("GlobalMaxPool")) return reduced(x, "ReduceMax", axis_range(2, x.rank()));
  if (node.is("LogSoftmax")) {
    const Ints axis{node.attrs.get_int("axis", -1)};
    const Term shifted = x - reduced(x, "ReduceMax", axis);
    return shifted - reduced(shifted.op("Exp"), "ReduceSum", axis).op("Log");
  }
  const auto sum = [&](Term terms) {
    return terms.op("ReduceSum", {Term(x.builder(), node.input(1))}, node.attrs);
  };
  if (node.is("ReduceL1")) return sum(x.op("Abs"));
  if (node.is("ReduceSumSquare")) return sum(x * x);
  if (node.is("ReduceL2")) return sum(x * x).op("Sqrt");
  return {};
}

Term normalisation(const Node& node, Term x, Term scale, Term bias) {
  const auto unit = [&](Term values, size_t first_axis, bool centres = true) {
    const Ints axes = axis_range(first_axis, values.rank());
    // The squares would overflow a narrow float.
    Term wide = widened(values);
    if (centres) wide = wide - reduced(wide, "ReduceMean", axes);
    const Term variance = reduced(wide * wide, "ReduceMean", axes);
    return (wide / (variance + wide.scalar(node.attrs.get_float("epsilon", 1e-5F))).op("Sqrt"))
        .cast(x.dtype());
  };
  if (node.is("LayerNormalization") || node.is("RMSNormalization")) {
    const size_t axis = normalise_axis(node.attrs.get_int("axis", -1), x.rank());
    return plus(unit(x, axis, node.is("LayerNormalization")) * scale, bias);
  }
  if (!node.is("InstanceNormalization") && !node.is("GroupNormalization")) return {};
  if (x.rank() < 3) return {};
  const auto by_channel = [&](Term values) { return values.unsqueeze(axis_range(1, x.rank() - 1)); };
  if (node.is("InstanceNormalization")) return unit(x, 2) * by_channel(scale) + by_channel(bias);
  const int64_t groups = node.attrs.get_int("num_groups");
  const Term grouped =
      x.op("Reshape",
           {concat({x.ints({0, groups, x.dim(1).value() / groups}), x.op("Shape", {}, {{"start", 2}})})});
  return unit(grouped, 2).op("Reshape", {x.op("Shape")}) * by_channel(scale) + by_channel(bias);
}

Term multiplication(const Node& node, Term x, Term second, Term third) {
  const Attributes& attrs = node.attrs;
  if (node.is("MatMul") && second.rank() == 1)
    return x.op("MatMul", {second.unsqueeze({1})}).op("Squeeze", {x.ints({-1})});
  if (node.is("MatMul") && x.rank() == 1)
    return x.unsqueeze({0}).op("MatMul", {second}).op("Squeeze", {x.ints({-2})});
  if (!node.is("Gemm")) return {};
  const auto operand = [&](Term m, std::string_view flag) {
    return attrs.get_bool(flag) ? m.transpose({1, 0}) : m;
  };
  const auto scaled = [&](Term m, std::string_view factor) {
    return m ? Term(m.builder(), scaled_by(m.builder(), m.id(), attrs.get_float(factor, 1))) : m;
  };
  return plus(scaled(operand(x, "transA").op("MatMul", {operand(second, "transB")}), "alpha"),
              scaled(third, "beta"));
}

}  // namespace

Term lower_formula(Builder& builder, const Node& node) {
  const auto [x, second, third] = input_terms<3>(builder, node);
  if (const Term y = activation(node, x, second, third)) return y;
  if (const Term y = reduction(node, x)) return y;
  if (const Term y = normalisation(node, x, second, third)) return y;
  return multiplication(node, x, second, third);
}

}  // namespace planish::nnef
