#include "passes/analysis/precision_plan.hpp"

#include <algorithm>
#include <array>

namespace planish {
namespace {

constexpr std::array<std::string_view, 4> kPrecisionNames{"fp32", "tf32", "fp16", "bf16"};

void for_each_source_name(const Node& node, FunctionRef<void(const std::string&)> visit) {
  if (node.origin) visit(node.origin->name);
  for (const auto& origin : node.absorbed) visit(origin->name);
}

}  // namespace

std::string_view to_string(Precision precision) {
  return kPrecisionNames.at(static_cast<size_t>(precision));
}

PrecisionPlan PrecisionPlan::of(const BuildOptions& options) {
  PrecisionPlan plan{static_cast<Precision>(std::ranges::find(kPrecisionNames, options.precision) -
                                            kPrecisionNames.begin())};
  for (const std::string& name : options.keep_fp32) plan.by_node[name] = Precision::fp32;
  return plan;
}

Precision PrecisionPlan::of(const Node& node) const {
  std::optional<Precision> most_exact;
  for_each_source_name(node, [&](const std::string& name) {
    const Precision own = by_node.contains(name) ? by_node.at(name) : usual;
    most_exact = std::min(own, most_exact.value_or(own));
  });
  return most_exact.value_or(usual);
}

bool PrecisionPlan::demands_fp32(const Node& node) const {
  bool is_named = false;
  for_each_source_name(node, [&](const std::string& name) {
    is_named = is_named || (by_node.contains(name) && by_node.at(name) == Precision::fp32);
  });
  return is_named;
}

bool PrecisionPlan::uses(Precision precision) const {
  return usual == precision ||
         std::ranges::any_of(by_node, [&](const auto& entry) { return entry.second == precision; });
}

void PrecisionPlan::withdraw(Precision precision) {
  if (usual == precision) usual = Precision::fp32;
  for (auto& [name, own] : by_node) own = own == precision ? Precision::fp32 : own;
}

}  // namespace planish
