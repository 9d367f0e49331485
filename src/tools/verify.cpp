#include "planish/verify.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/log.hpp"
#include "compiler/compare.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "compiler/variants.hpp"
#include "ops/evaluate.hpp"
#include "passes/passes.hpp"
#include "runtime/names.hpp"
#include "runtime/signature.hpp"
#include "tools/bisect.hpp"

namespace planish {
namespace {

// Two correct runs may round an activation to different integers, and from there on they round differently
// everywhere; so they differ by about as much as quantisation costs.
constexpr double kQuantisedTolerance = 0.1;

bool rounds_activations(const Network& network) {
  bool found = false;
  for_each_node(network.impl().model.graph, [&](const Node& node) {
    found = found || node.is("QuantizeLinear") || node.is("DynamicQuantizeLinear") ||
            (node.is("com.microsoft::MatMulNBits") && node.attrs.get_int("accuracy_level", 0) > 1);
  });
  return found;
}

/// A result that has only its tolerance so far.
Verification with_tolerance(const Network& network, const BuildOptions& options,
                            std::optional<double> given) {
  if (given) return {.tolerance = given};
  const std::string& precision = options.precision;
  if (rounds_activations(network) || !options.layers.empty())
    return {.tolerance = kQuantisedTolerance, .tolerance_reason = "quantised"};
  if (precision == "fp32") return {};
  // tf32 has as many digits as float16.
  const DType rounded_to = precision == "bf16" ? DType::bfloat16 : DType::float16;
  return {.tolerance = default_tolerance(rounded_to), .tolerance_reason = precision};
}

std::vector<Value> in_order(const Engine& engine, const std::vector<Input>& inputs) {
  std::vector<Value> values(engine.inputs().size());
  for (const Input& input : inputs) {
    const size_t index = engine.input_index(input.name);
    if (index < values.size()) values[index] = input.value;
  }
  for (size_t i = 0; i < values.size(); ++i) check_input(engine.inputs()[i], values[i]);
  return values;
}

Suspects suspects_of(const Engine& engine, const Network& network) {
  const BuildOptions& options = engine.options();
  Compiled model = for_reference(normalised(network, options));
  if (!options.optimize || is_external(engine.backend())) {
    return {std::move(model), options, {}, [](Compiled same, const BuildOptions&) { return same; }};
  }
  return {std::move(model), options, pass_names(), optimised, &find_backend(engine.backend()),
          engine.target()};
}

std::vector<OutputComparison> compare_run(const Engine& engine, const std::vector<Input>& inputs,
                                          const std::vector<Value>& expected, const VerifyOptions& options) {
  Outputs outputs;
  std::string failure;
  try {
    outputs = engine.context({.threads = options.threads, .seed = options.seed}).run(inputs);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory || error.code() == ErrorCode::workspace_exceeded) throw;
    failure = text("the engine fails: {}", error.what());
  }
  std::vector<OutputComparison> comparisons;
  for (size_t i = 0; i < expected.size(); ++i) {
    comparisons.push_back(
        failure.empty() ? compare_values(outputs.value(i), expected[i], options.tolerance, ErrorScale::local)
                        : OutputComparison{.error = INFINITY, .mismatch = failure});
    comparisons.back().name = engine.outputs()[i].name;
  }
  return comparisons;
}

void warn_of_unproved(const std::vector<OutputComparison>& outputs) {
  std::vector<std::string> names;
  for (const OutputComparison& output : outputs) {
    if (output.mismatch.empty() && output.compared == 0) names.push_back(output.name);
  }
  if (names.empty()) return;
  log_message(
      Severity::warning,
      "nothing finite was compared in {}, where these inputs give only NaN, infinities or no elements; "
      "verify with other inputs",
      quoted_list(names));
}

}  // namespace

std::string_view to_string(Fault::Kind kind) {
  constexpr std::array<std::string_view, 5> kNames{"pass", "lowering", "kernel", "runtime", "engine"};
  return kNames.at(static_cast<size_t>(kind));
}

Verification verify(const Engine& engine, const std::vector<Input>& inputs, const VerifyOptions& options) {
  if (options.tolerance && !(*options.tolerance >= 0)) {
    fail(ErrorCode::invalid_option, "the tolerance must be 0 or more, not {}", *options.tolerance);
  }
  return checking_memory([&] {
    const Engine variant = variant_for(engine, inputs);
    const std::vector<Value> values = in_order(variant, inputs);
    const Network network = parse(variant.serialize());
    const Suspects suspects = suspects_of(variant, network);
    const std::vector<Value> expected = Interpreter(options.seed).run(*suspects.model.graph, values);
    Verification result = with_tolerance(network, engine.options(), options.tolerance);
    VerifyOptions settled = options;
    settled.tolerance = result.tolerance;
    result.outputs = compare_run(engine, inputs, expected, settled);
    warn_of_unproved(result.outputs);
    if (std::ranges::all_of(result.outputs, &std::string::empty, &OutputComparison::mismatch)) return result;
    // Another runtime has no parts that we can switch off.
    if (is_external(engine.backend())) {
      result.fault = Fault{Fault::Kind::lowering};
      return result;
    }
    log_message(Severity::info, "the outputs differ; looking for the cause");
    result.fault = find_fault(suspects, values, settled);
    return result;
  });
}

}  // namespace planish
