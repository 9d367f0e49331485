#include "compiler/compile.hpp"

#include <utility>

#include "base/fail.hpp"
#include "compiler/network_impl.hpp"
#include "formats/engine/checksum.hpp"
#include "ops/builder.hpp"
#include "ops/plugin.hpp"
#include "ops/registry.hpp"
#include "passes/passes.hpp"
#include "passes/quantisation/planned.hpp"
#include "passes/rewrites/float16.hpp"

namespace planish {
namespace {

/// Names of dimensions are hints, since real files give one name to axes that differ. So each axis gets its
/// own symbol, and users are told the name that it had.
class Symbols {
 public:
  Dim add(const TensorInfo& input, size_t axis) {
    const std::string& declared = (*input.shape)[axis].symbol;
    std::string name = declared.empty() ? text("{}[{}]", input.name, axis) : declared;
    while (!declared_.try_emplace(name, declared).second) name = text("{}#{}", name, declared_.size());
    return Dim::symbol(name);
  }

  /// Empty unless the dimension is that of an input that names it.
  std::string declared_name(const Dim& dim) const {
    const auto found = declared_.find(dim.symbol_name().value_or(""));
    return found == declared_.end() ? "" : found->second;
  }

 private:
  std::map<std::string, std::string> declared_;
};

/// Nothing could be given for an input that is past the limits with each of its open sizes at 1.
void check_can_exist(const TensorInfo& input) try {
  Shape least;
  for (const Dimension& dim : *input.shape) least.push_back(dim.is_fixed() ? dim.size : 1);
  element_count(least);
} catch (const Error& error) {
  fail(error.code(), "input \"{}\": {}", input.name, error.what());
}

void set_input_shape(Fact& fact, const TensorInfo& input, Symbols& symbols) {
  fact.shape.reset();
  // The tensors of a sequence need not be alike, and what files declare of them is often wrong.
  if (!input.shape || input.kind != TensorInfo::Kind::tensor) return;
  check_can_exist(input);
  fact.shape.emplace();
  for (size_t axis = 0; axis < input.shape->size(); ++axis) {
    const Dimension& dim = (*input.shape)[axis];
    fact.shape->push_back(dim.is_fixed() ? Dim(dim.size) : symbols.add(input, axis));
  }
}

/// Sizes come from inference alone, so a caller can rely on them; the file only lends names and missing
/// types.
TensorInfo describe_output(const TensorInfo& declared, const Fact& fact, const Symbols& symbols) {
  TensorInfo info = describe(declared.name, fact);
  if (info.kind == TensorInfo::Kind::unknown) {
    info = declared;
    info.shape.reset();
  }
  if (info.dtype == DType::undefined) info.dtype = declared.dtype;
  if (!info.shape) return info;
  const bool same_rank = declared.shape && declared.shape->size() == info.shape->size();
  for (size_t axis = 0; axis < info.shape->size(); ++axis) {
    Dimension& dim = (*info.shape)[axis];
    if (dim.is_fixed()) continue;
    dim.symbol = symbols.declared_name((*fact.shape)[axis]);
    if (dim.symbol.empty() && same_rank) dim.symbol = (*declared.shape)[axis].symbol;
  }
  return info;
}

std::vector<Fact> typical_inputs(const Compiled& compiled, const BuildOptions& options) {
  std::vector<Fact> facts;
  for (size_t i = 0; i < compiled.inputs.size(); ++i) {
    const Fact& fact = compiled.graph->fact(compiled.graph->inputs[i]);
    const auto profile = options.shapes.find(compiled.inputs[i].name);
    if (profile != options.shapes.end()) {
      facts.push_back(Fact::tensor(fact.dtype, to_dims(profile->second[profile->second.size() / 2])));
    } else {
      facts.push_back(fact.is_concrete() ? fact : Fact());
    }
  }
  return facts;
}

Compiled edited(Compiled compiled, FunctionRef<void(Graph&)> edit) {
  const auto graph = std::make_shared<Graph>(*compiled.graph);
  // Letting go of the old graph first frees each weight as soon as it has been replaced.
  compiled.graph = graph;
  edit(*graph);
  return compiled;
}

}  // namespace

Compiled normalised(const Network& network, const BuildOptions& options) {
  const auto graph = std::make_shared<Graph>(network.impl().model.graph);
  Compiled compiled{network.inputs(), network.outputs(), graph,
                    with_dims(network.overridable_inputs(), options.dims)};
  apply_sizes(options, compiled.inputs, compiled.outputs);
  Symbols symbols;
  for (size_t i = 0; i < compiled.inputs.size(); ++i) {
    set_input_shape(graph->fact(graph->inputs[i]), compiled.inputs[i], symbols);
  }
  if (!options.keep_fp32.empty() || !options.layers.empty()) name_nodes(*graph);
  normalise(*graph);
  for (size_t i = 0; i < compiled.outputs.size(); ++i) {
    compiled.outputs[i] = describe_output(compiled.outputs[i], graph->fact(graph->outputs[i]), symbols);
  }
  return compiled;
}

std::string plugin_digest(const Network& network, const BuildOptions& options) {
  bool uses_plugin = false;
  for_each_node(network.impl().model.graph, [&](const Node& node) {
    const OpDef* const def = find_operator(node.domain, node.op, node.opset);
    uses_plugin = uses_plugin || (def != nullptr && is_plugin(*def));
  });
  return uses_plugin ? Checksum().add(write_compiled(normalised(network, options))).name() : "";
}

Compiled for_reference(Compiled compiled) {
  return edited(std::move(compiled), [](Graph& graph) { widen_float16(graph); });
}

Compiled optimised(Compiled compiled, const BuildOptions& options) {
  const PrecisionPlan plan = PrecisionPlan::of(options);
  return edited(std::move(compiled), [&](Graph& graph) {
    if (plan.uses(Precision::int8_fixed)) {
      graph = with_fixed_scales(std::move(graph), options);
      normalise(graph);
    }
    optimise(graph, options.disable);
    if (plan.uses(Precision::int8_weights) || plan.uses(Precision::int4_weights)) round_weights(graph, plan);
  });
}

Compiled lowered(Compiled compiled, const BuildOptions& options, const Backend& backend,
                 const std::string& target) {
  const LowerOptions lowering{.target = target,
                              .disabled = options.disable,
                              .typical_inputs = typical_inputs(compiled, options),
                              .precision = PrecisionPlan::of(options),
                              .tune = options.tune};
  return edited(std::move(compiled), [&](Graph& graph) { backend.lower(graph, lowering); });
}

}  // namespace planish
