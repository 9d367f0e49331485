// Operators that have no fast kernel of their own, spelt in others that do.
#include "backends/cpu/int8/output_stage.hpp"
#include "backends/cpu/lowering.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/support/spelling.hpp"
#include "ops/support/term.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

Term reduced(Term x, std::string_view reduction, const Ints& axes) {
  return x.op(reduction, {x.ints(axes)});
}

Ids spell_softmax(Builder& builder, const Node& node) {
  const Term x(builder, node.inputs[0]);
  if (x.dtype() != DType::float64 || x.dim(node.attrs.get_int("axis", -1)) == 0) return {};
  const Ints axis{node.attrs.get_int("axis", -1)};
  const Term weights = (x - reduced(x, "ReduceMax", axis)).op("Exp");
  return ids_of({weights / reduced(weights, "ReduceSum", axis)});
}

Ids spell_norm(Builder& builder, const Node& node) {
  const auto [x, gain, bias] = input_terms<3>(builder, node);
  if (x.dtype() != DType::float64 || gain.dtype() != DType::float64) return {};
  const Ints axes = axis_range(normalise_axis(node.attrs.get_int("axis", -1), x.rank()), x.rank());
  const Term centred = node.is("LayerNormalization") ? x - reduced(x, "ReduceMean", axes) : x;
  const Term variance =
      reduced(centred * centred, "ReduceMean", axes) + x.scalar(node.attrs.get_float("epsilon", 1e-5F));
  return ids_of({plus(centred * variance.op("Sqrt").op("Reciprocal") * gain, bias)});
}

Ids spell_hardmax(Builder& builder, const Node& node) {
  const Term x(builder, node.inputs[0]);
  const int64_t axis = node.attrs.get_int("axis", -1);
  if (!(x.dim(axis) - 1).is_non_negative()) return {};
  const Term off_and_on(builder, builder.add_constant(converted(tensor_of(Ints{0, 1}), x.dtype())));
  return ids_of({x.op("ArgMax", {}, {{"axis", axis}, {"keepdims", false}})
                     .op("OneHot", {x.size(axis), off_and_on}, {{"axis", axis}})});
}

Ids spell_global_lp_pool(Builder& builder, const Node& node) {
  const Term x(builder, node.inputs[0]);
  const int64_t order = node.attrs.get_int("p", 2);
  return order <= 2 && x.rank() > 2
             ? ids_of({reduced(x, order == 1 ? "ReduceL1" : "ReduceL2", axis_range(2, x.rank()))})
             : Ids();
}

/// Every value of these types is a float32 too.
Ids spell_top_k(Builder& builder, const Node& node) {
  const DType dtype = builder.dtype(node.inputs[0]);
  if (!is_16_bit_float(dtype) && !is_8_bit(dtype)) return {};
  Ids results = builder.copy(node, {cast_to(builder, node.inputs[0], DType::float32), node.inputs[1]});
  if (results[0] != kNoValue) results[0] = cast_to(builder, results[0], dtype);
  return results;
}

/// With a scale for each position of the last axis. Along other axes there is a kernel.
Ids spell_quantisation(Builder& builder, const Node& node) {
  const auto [x, scale, zero_point] = input_terms<3>(builder, node);
  const DType from = x.dtype(), to = builder.dtype(node.output());
  const bool quantises = node.is("QuantizeLinear");
  if (scale.dtype() != DType::float32 || (quantises ? from : to) != DType::float32 ||
      !is_8_bit(quantises ? to : from) || node.attrs.get_int("precision", 0) != 0 ||
      node.attrs.get_int("block_size", 0) != 0 || scale.rank() != 1 || scale.dim(0).value() == 1 ||
      normalise_axis(node.attrs.get_int("axis", 1), x.rank()) + 1 != x.rank() ||
      (zero_point && zero_point.rank() > 1))
    return {};
  const Term zero = zero_point ? zero_point.cast(DType::float32) : scale.scalar(0);
  if (!quantises) return ids_of({(x.cast(DType::float32) - zero) * scale});
  const Term lowest = x.scalar(to == DType::int8 ? -128 : 0),
             highest = x.scalar(to == DType::int8 ? 127 : 255);
  const Term code = (x / scale).op("Round") + zero;
  // NaN gives the lowest code.
  return ids_of({where(lowest < code, code, lowest).op("Min", {highest}).cast(to)});
}

Ids spell_causal_convolution(Builder& builder, const Node& node) {
  const auto [x, weights, bias, past] = input_terms<4>(builder, node);
  if (x.dtype() != DType::float32) return {};
  const int64_t dilation = node.attrs.get_int("dilation", 1),
                history = (weights.dim(2).value() - 1) * dilation;
  const Term line = past ? concat({past, x}, 2) : x.op("Pad", {x.ints({0, 0, history, 0, 0, 0})});
  // A pad at the end keeps the window within an input of no tokens, and its output is dropped.
  const bool may_be_empty = !(x.dim(2) - 1).is_non_negative();
  if (may_be_empty && history == 0) return {};  // The pad would be all that there is.
  const Attributes attrs{{"group", weights.dim(0).value()},
                         {"dilations", Ints{dilation}},
                         {"pads", Ints{0, may_be_empty ? 1 : 0}}};
  Term y = line.op("Conv", {weights, bias}, attrs);
  if (may_be_empty) y = y.slice(2, x.ints({0}), x.ints({-1}));
  return ids_of({node.attrs.get_string("activation", "none") == "none" ? y : y.op("Swish"),
                 line.slice(2, x.size(2), x.ints({INT64_MAX}))});
}

Ids spell_feature_extractor(Builder& builder, const Node& node) {
  const Term x(builder, node.inputs[0]);
  const Tensor* const listed = builder.constant(node.inputs[1]);
  if (listed == nullptr || x.rank() < 2) return {};
  const Ints features = to_ints(*listed);
  const bool are_valid = std::ranges::all_of(
      features, [&](int64_t feature) { return feature >= 0 && feature < x.dim(-1).value(); });
  return are_valid ? ids_of({x.op("Gather", {x.ints(features)}, {{"axis", -1}})}) : Ids();
}

/// Integer keys that lie close together index a table, which has the fallback at both ends and in the gaps.
Ids spell_lookup(Builder& builder, const Node& node) {
  constexpr int64_t kFarthestKey = 1 << 30, kMaxSparseness = 16;
  const Term x(builder, node.inputs[0]);
  const Tensor *const keys = builder.constant(node.inputs[1]), *const values =
                                                                   builder.constant(node.inputs[2]);
  if (keys == nullptr || values == nullptr || !is_integer(x.dtype()) || keys->size() == 0 ||
      values->size() == keys->size())
    return {};
  const Ints sorted = to_ints(*keys);
  if (sorted.front() < -kFarthestKey || sorted.back() > kFarthestKey ||
      sorted.back() - sorted.front() > kMaxSparseness * keys->size())
    return {};
  const int64_t below = sorted.front() - 1, above = sorted.back() + 1;
  Ints positions(above - below + 1, keys->size());
  for (int64_t i = 0; i < keys->size(); ++i) positions[sorted[i] - below] = i;
  const Term table = Term(builder, node.inputs[2]).op("Gather", {x.ints(positions)}),
             key = x.cast(DType::int64);
  const Term first = key.scalar(static_cast<double>(below)), last = key.scalar(static_cast<double>(above));
  return ids_of({table.op("Gather", {key.op("Clip", {first, last}) - first})});
}

/// Parts that nothing reads are then not copied.
Ids spell_split(Builder& builder, const Node& node) {
  const auto is_unread = [&](ValueId id) { return id == kNoValue || builder.reader_count(id) == 0; };
  if (std::ranges::none_of(node.outputs, is_unread) || std::ranges::count(node.outputs, kNoValue) > 0)
    return {};
  const Term x(builder, node.inputs[0]);
  const int64_t axis = node.attrs.get_int("axis", 0);
  Ids parts;
  for (int64_t start = 0; const ValueId id : node.outputs) {
    const int64_t first = std::exchange(start, start + Term(builder, id).dim(axis).value());
    parts.push_back(x.slice(axis, x.ints({first}), x.ints({start})).id());
  }
  return parts;
}

struct Spelling {
  std::string_view qualified_op;
  Ids (*rule)(Builder&, const Node&);
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {"Softmax", spell_softmax},
    {"LayerNormalization", spell_norm},
    {"RMSNormalization", spell_norm},
    {"Hardmax", spell_hardmax},
    {"GlobalLpPool", spell_global_lp_pool},
    {"Split", spell_split},
    {"TopK", spell_top_k},
    {"QuantizeLinear", spell_quantisation},
    {"DequantizeLinear", spell_quantisation},
    {"CausalConvWithState", spell_causal_convolution},
    {"ai.onnx.ml::ArrayFeatureExtractor", spell_feature_extractor},
    {"planish::Lookup", spell_lookup},
});

}  // namespace

Ids spell_out(Builder& builder, const Node& node) {
  const auto* const found = std::ranges::find_if(
      kSpellings, [&](const Spelling& spelling) { return node.is(spelling.qualified_op); });
  return found != kSpellings.end() ? found->rule(builder, node) : Ids();
}

}  // namespace planish::cpu
