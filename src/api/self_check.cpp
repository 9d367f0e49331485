#include "api/self_check.hpp"

#include <algorithm>

#include "api/compare.hpp"
#include "api/names.hpp"
#include "backends/cuda/backend.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "base/log.hpp"
#include "ops/mix.hpp"
#include "passes/queries.hpp"
#include "passes/typical_shapes.hpp"
#include "runtime/runner.hpp"

namespace planish {
namespace {

// The first run launches each step, the second records them, and the third replays that.
constexpr int kRuns = 3;

/// Floats between 0 and 1. Whole numbers are 1, which suits masks, tokens and lengths alike.
Tensor sample_of(DType dtype, const Shape& shape) {
  if (dtype == DType::string) return {dtype, shape};
  Tensor values(DType::float32, shape);
  uint64_t count = 0;
  for (float& value : values.values<float>())
    value = is_float(dtype) ? static_cast<float>(mix(++count) >> 40) * 0x1p-24F : 1;
  return converted(values, dtype);
}

std::vector<Input> sample_inputs(const Engine::Impl& engine) {
  const Graph& graph = *engine.compiled.graph;
  std::vector<Input> inputs;
  std::map<std::string, int64_t> named_sizes;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::string& name = engine.compiled.inputs[i].name;
    const Fact fact = typical_input(graph.fact(graph.inputs[i]));
    if (const auto profile = engine.options.shapes.find(name); profile != engine.options.shapes.end()) {
      inputs.emplace_back(name, sample_of(fact.dtype, profile->second[profile->second.size() / 2]));
    } else if (fact.is_concrete()) {
      Shape shape = to_shape(*fact.shape);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const Dimension& declared = engine.compiled.inputs[i].shape.value()[axis];
        if (!declared.is_fixed() && !declared.symbol.empty())
          shape[axis] = named_sizes.try_emplace(declared.symbol, shape[axis]).first->second;
      }
      inputs.emplace_back(name, sample_of(fact.dtype, shape));
    }
  }
  return inputs;
}

/// The values that a random draw, or a choice made on rounded numbers, can change altogether.
std::vector<bool> unrepeatable_values(const Graph& graph) {
  std::vector<bool> is_rounded(graph.values.size()), is_unrepeatable(graph.values.size());
  for (const ValueId id : graph.inputs) is_rounded[id] = is_float(graph.fact(id).dtype);
  for (const Node& node : graph.nodes) {
    const auto reads = [&](const std::vector<bool>& marks) {
      return std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kNoValue && marks[id]; });
    };
    const bool rounds = (reads(is_rounded) || is_any_of(node, {"MatMul", "Gemm"})) &&
                        !is_any_of(node, {"Shape", "Size", "IsNaN"});
    const auto is_discrete = [&](ValueId id) { return id != kNoValue && !is_float(graph.fact(id).dtype); };
    const bool chooses = rounds && (is_any_of(node, {"Floor", "Ceil", "Round", "Sign"}) ||
                                    std::ranges::any_of(node.outputs, is_discrete));
    bool draws = node.def->is_random;
    for (const Attribute& attribute : node.attrs) {
      if (attribute.graph)
        for_each_node(*attribute.graph, [&](const Node& inner) { draws = draws || inner.def->is_random; });
    }
    const bool is_spoilt = chooses || draws || reads(is_unrepeatable);
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      is_rounded[id] = rounds;
      is_unrepeatable[id] = is_spoilt;
    }
  }
  return is_unrepeatable;
}

/// As a share of an output's largest value. It is there to catch a wrong kernel, not to measure rounding.
double tolerance_for(const Graph& graph, const std::string& precision) {
  const auto has = [&](DType dtype) {
    return std::ranges::any_of(graph.values,
                               [=](const ValueInfo& value) { return value.fact.dtype == dtype; });
  };
  if (precision == "bf16" || has(DType::bfloat16)) return 0.25;
  return precision != "fp32" || has(DType::float16) ? 0.05 : 1e-3;
}

}  // namespace

void check_against_cpu(const Engine::Impl& engine, FunctionRef<Network()> model) {
  const BuildOptions& options = engine.options;
  if (engine.plan->accelerator() == nullptr || std::ranges::count(options.disable, cuda::kSelfCheck) > 0)
    return;
  const Network network = model();
  const BuildOptions on_cpu{.dims = options.dims, .shapes = options.shapes, .workspace = options.workspace};
  std::vector<Input> inputs;
  Outputs expected;
  try {
    inputs = sample_inputs(engine);
    expected = Context(Engine(compile_engine(network, on_cpu, "cpu"))).run(inputs);
  } catch (const Error& error) {
    return log_message(
        Severity::warning,
        "the {} engine has not been checked against the CPU, since the model refuses a sample input: {}",
        engine.backend, error.what());
  }
  const Compiled source = normalised(network, on_cpu);
  const std::vector<bool> is_unrepeatable = unrepeatable_values(*source.graph);
  const double tolerance = tolerance_for(*source.graph, options.precision);
  // A context would fall back to the next backend, and then pass.
  Runner runner(engine.plan, {.workspace = options.workspace});
  for (const Input& input : inputs)
    runner.set_input(index_of(source.inputs, input.name, "input", ErrorCode::internal), input.value);
  for (int run = 0; run < kRuns; ++run) {
    runner.run();
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string& name = source.outputs[i].name;
      if (is_unrepeatable[source.graph->outputs[i]]) {
        if (run == 0)
          log_message(Severity::info,
                      "output \"{}\" rests on a choice or a random draw, and is not checked against the CPU",
                      name);
      } else if (const std::string mismatch =
                     compare_values(runner.output(i), expected.value(i), tolerance).mismatch;
                 !mismatch.empty()) {
        fail(ErrorCode::backend_unavailable,
             "output \"{}\" of the {} engine at {} differs from the CPU's on a sample input: {}. Disable "
             "\"{}\" to use it anyway",
             name, engine.backend, options.precision, mismatch, cuda::kSelfCheck);
      }
    }
  }
}

}  // namespace planish
