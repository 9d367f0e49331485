// Reading those of tract's operations that have no like in the standard.
#include <algorithm>

#include "base/convert.hpp"
#include "formats/nnef/reading/call.hpp"

namespace planish::nnef {
namespace {

/// A letter of the result that no operand has is a new axis of size 1.
Item einsum(const Call& call) {
  const std::string& equation = call["expr"].as_string();
  const size_t arrow = equation.find("->");
  require(arrow != std::string::npos, "the expression {} has no result", equation);
  require(call.string("output", "").empty(), "quantised products are not supported");
  std::string plain = equation.substr(0, arrow + 2);
  Ints new_axes;
  for (size_t i = arrow + 2; i < equation.size(); ++i) {
    if (equation.find(equation[i]) < arrow) {
      plain += equation[i];
    } else {
      new_axes.push_back(static_cast<int64_t>(i - arrow - 2));
    }
  }
  Ids operands;
  for (const Item& input : call["inputs"].as_list()) operands.push_back(input.as_tensor(call.builder).id());
  const Term result(call.builder, call.builder.op("Einsum", operands, {{"equation", plain}}));
  return Item::of(new_axes.empty() ? result : result.unsqueeze(new_axes));
}

Item range(const Call& call) {
  const auto bound = [&](std::string_view name) { return call.tensor(name).reshape({}); };
  const Term start = bound("start");
  return Item::of(start.op("Range", {bound("end").cast(start.dtype()), bound("step").cast(start.dtype())}));
}

Item dynamic_slice(const Call& call) {
  const auto bound = [&](std::string_view name) { return call.tensor(name).cast(DType::int64).reshape({1}); };
  return Item::of(call.tensor("input").slice(call["axis"].as_int(), bound("start"), bound("end")));
}

Item downsample(const Call& call) {
  const Term x = call.tensor("input");
  const int64_t step = call["stride"].as_int();
  const int64_t skipped = call.integer("modulo", 0);
  return Item::of(x.slice(call["axis"].as_int(), x.ints({step < 0 ? ~skipped : skipped}),
                          x.ints({step < 0 ? INT64_MIN : INT64_MAX}), step));
}

/// A whole GRU with `linear_before_reset`, batch first. A negative chunk runs it backwards.
Item gru(const Call& call) {
  require(!call.flag("projected"), "an input that is already projected is not supported");
  const Term x = call.tensor("x");
  const Term feedback = call.tensor("r");
  const Term bias = call.flag("has_bias") ? call.tensor("b").reshape({1, -1}) : Term();
  const Term initial = call.tensor("initial_h").reshape({1, -1, feedback.dim(1).value()});
  const Ids results = call.builder.op("GRU",
                                      ids_of({x.transpose({1, 0, 2}), call.tensor("w").unsqueeze({0}),
                                              feedback.unsqueeze({0}), bias, Term(), initial}),
                                      {{"hidden_size", call["hidden"].as_int()},
                                       {"linear_before_reset", 1},
                                       {"direction", call["chunk"].as_int() < 0 ? "reverse" : "forward"}},
                                      2);
  const Term every = Term(call.builder, results[0]).op("Squeeze", {x.ints({1})});
  return Item::list(
      {Item::of(every.transpose({1, 0, 2})), Item::of(Term(call.builder, results[1]).transpose({1, 0, 2}))});
}

Item attention(const Call& call) {
  const Term queries = call.tensor("q");
  // ONNX would take the last of three axes for all the heads together.
  const auto with_heads = [&](Term x) { return x.rank() == 3 ? x.unsqueeze({1}) : x; };
  Attributes attrs{{"is_causal", call.integer("is_causal", 0)}};
  if (call.has("scale")) attrs.set({"scale", static_cast<float>(call["scale"].as_real())});
  Term mask = call.has("mask") ? call.tensor("mask") : Term();
  if (mask && queries.rank() == 3) mask = with_heads(mask);
  const Term y = with_heads(queries).op(
      "Attention", {with_heads(call.tensor("k")), with_heads(call.tensor("v")), mask}, attrs);
  return Item::of(queries.rank() == 3 ? y.op("Squeeze", {y.ints({1})}) : y);
}

Item gelu(const Call& call) {
  require(!call.flag("fast_impl"), "fast_impl is not supported");
  return Item::of(call.tensor("input").op("Gelu", {}, {{"approximate", "tanh"}}));
}

Item resize(const Call& call) {
  const auto optional = [&](std::string_view name) { return call.has(name) ? call.tensor(name) : Term(); };
  return Item::of(call.tensor("input").op(
      "Resize", {Term(), optional("scales"), optional("sizes").cast(DType::int64)},
      {{"coordinate_transformation_mode", call.string("coord_transformer", "half_pixel")},
       {"mode", call.string("interpolator", "nearest")},
       {"nearest_mode", call.string("nearest_mode", "floor")},
       {"cubic_coeff_a", static_cast<float>(call.real("cubic_coeff_a", -0.75))},
       {"exclude_outside", call.integer("exclude_outside", 0)},
       {"antialias", call.integer("antialias", 0)},
       {"extrapolation_value", static_cast<float>(call.real("extrapolation_value", 0))}}));
}

Item top_k(const Call& call) {
  const Ids results = call.builder.op(
      "TopK", ids_of({call.tensor("input"), call.tensor("k").cast(DType::int64).reshape({1})}),
      {{"axis", call["axis"].as_int()}, {"largest", call["largest"].as_int()}}, 2);
  return Item::list({Item::of({call.builder, results[0]}), Item::of({call.builder, results[1]})});
}

/// For an operation whose tensors are the ONNX operator's first `kInputs` inputs, and whose other parameters
/// are its attributes.
template <size_t kInputs>
Item same_as_onnx(const Call& call) {
  static constexpr std::array<std::string_view, 3> kTensors{"input", "indices", "updates"};
  Ids inputs;
  for (const std::string_view name : std::span(kTensors).first(kInputs))
    inputs.push_back(call.tensor(name).id());
  Attributes attrs;
  for (const auto& [name, value] : call.arguments) {
    if (std::ranges::count(kTensors, name) > 0) continue;
    attrs.set(value.kind == Item::Kind::string ? Attribute(std::string(name), value.text)
              : value.kind == Item::Kind::real ? Attribute(std::string(name), static_cast<float>(value.real))
                                               : Attribute(std::string(name), value.as_int()));
  }
  return Item::of({call.builder, call.builder.op(call.onnx, inputs, attrs)});
}

Item cumulative_sum(const Call& call) {
  return Item::of(call.tensor("input").op(
      "CumSum", {call.tensor("axis")},
      {{"exclusive", call.integer("exclusive", 0)}, {"reverse", call.integer("reverse", 0)}}));
}

Item triangle(const Call& call) {
  return Item::of(call.tensor("input").op("Trilu", {call.tensor("k").cast(DType::int64)},
                                          {{"upper", call["upper"].as_int()}}));
}

Item one_hot(const Call& call) {
  const Term values(
      call.builder,
      call.builder.add_constant(tensor_of(std::vector{call.real("value_off", 0), call.real("value_on", 1)})));
  return Item::of(call.tensor("input").op("OneHot", {call.tensor("dim"), values.cast(DType::float32)},
                                          {{"axis", call["axis"].as_int()}}));
}

}  // namespace

std::span<const Operation> tract_operations() {
  static constexpr auto kOperations = std::to_array<Operation>({
      {"tract_core_einsum", "inputs expr acc output", einsum},
      {"tract_core_range", "start end step", range},
      {"tract_core_scan", "body scan full state output skip reset_every_turn external_state", read_scan},
      {"tract_core_dyn_slice", "input start end len axis", dynamic_slice},
      {"tract_core_downsample", "input axis stride modulo", downsample},
      {"tract_core_gru_seq", "x w r b initial_h hidden chunk has_bias reset_every_turn emit_y projected",
       gru},
      {"tract_transformers_sdpa", "q k v mask scale datum_type acc_datum_type is_causal", attention},
      {"tract_core_gelu_approx", "input fast_impl", gelu},
      {"tract_core_resize", "input scales sizes coord_transformer interpolator nearest_mode", resize},
      {"tract_onnx_resize",
       "input scales coord_transformer interpolator nearest_mode cubic_coeff_a exclude_outside antialias "
       "extrapolation_value",
       resize},
      {"tract_core_topk", "input k axis largest", top_k},
      {"tract_core_cumsum", "input axis exclusive reverse", cumulative_sum},
      {"tract_core_trilu", "input k upper", triangle},
      {"tract_core_one_hot", "input axis dim value_off value_on", one_hot},
      {"tract_core_is_inf", "input detect_positive detect_negative", same_as_onnx<1>, "IsInf"},
      {"tract_onnx_lrn", "input alpha beta bias size", same_as_onnx<1>, "LRN"},
      {"tract_core_gather_nd", "input indices batch_dims", same_as_onnx<2>, "GatherND"},
      {"tract_core_scatter_nd", "input indices updates reduction", same_as_onnx<3>, "ScatterND"},
      {"tract_core_scatter_elements", "input indices updates axis reduction", same_as_onnx<3>,
       "ScatterElements"},
  });
  return kOperations;
}

}  // namespace planish::nnef
