#include "passes/analysis/precision_plan.hpp"

#include <algorithm>
#include <array>

#include "base/wildcards.hpp"

namespace planish {
namespace {

constexpr auto kPrecisionNames = std::to_array<std::string_view>(
    {"fp32", "tf32", "int16", "fp16", "bf16", "int8-weights", "int8", "int8-fixed", "int4-weights"});

void for_each_source_name(const Node& node, FunctionRef<void(const std::string&)> visit) {
  if (node.origin) visit(node.origin->name);
  for (const auto& origin : node.absorbed) visit(origin->name);
}

Precision precision_of(const LayerPlan& layer) {
  return precision_named(layer.format).value_or(Precision::fp32);
}

}  // namespace

std::string_view to_string(Precision precision) {
  return kPrecisionNames.at(static_cast<size_t>(precision));
}

std::optional<Precision> precision_named(std::string_view name) {
  const auto* const found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end()) return std::nullopt;
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

bool matches_name(const std::string& pattern, const std::string& name) {
  // A name may itself hold brackets.
  return !name.empty() && (pattern == name || matches_wildcards(pattern, name));
}

bool is_named_by(const Node& node, std::span<const std::string> patterns) {
  bool is_named = false;
  for (const std::string& pattern : patterns)
    for_each_source_name(node, [&](const std::string& name) { is_named |= matches_name(pattern, name); });
  return is_named;
}

void name_nodes(Graph& graph) {
  for (Node& node : graph.nodes) {
    Origin origin = node.origin ? *node.origin : Origin{.op = qualified_name(node.domain, node.op)};
    if (!origin.name.empty() || node.output() == kNoValue) continue;
    origin.name = graph.values[node.output()].name;
    node.origin = std::make_shared<const Origin>(std::move(origin));
  }
  edit_subgraphs(graph, name_nodes);
}

PrecisionPlan PrecisionPlan::of(const BuildOptions& options) {
  return {precision_named(options.precision).value_or(Precision::fp32), options.keep_fp32, options.layers};
}

const LayerPlan* PrecisionPlan::layer_of(const Node& node) const {
  const LayerPlan* most_exact = nullptr;
  for_each_source_name(node, [&](const std::string& name) {
    const auto own = layers.find(name);
    if (own != layers.end() &&
        (most_exact == nullptr || precision_of(own->second) < precision_of(*most_exact)))
      most_exact = &own->second;
  });
  return most_exact;
}

Precision PrecisionPlan::of(const Node& node) const {
  if (demands_fp32(node)) return Precision::fp32;
  const LayerPlan* const layer = layer_of(node);
  return layer != nullptr ? precision_of(*layer) : usual;
}

bool PrecisionPlan::uses(Precision precision) const {
  return usual == precision || std::ranges::any_of(layers, [&](const auto& entry) {
           return precision_of(entry.second) == precision;
         });
}

void PrecisionPlan::withdraw(Precision precision) {
  if (usual == precision) usual = Precision::fp32;
  for (auto& [name, layer] : layers) {
    if (precision_of(layer) == precision) layer = {};
  }
}

}  // namespace planish
