#pragma once

#include <map>

#include "graph/graph.hpp"
#include "planish/engine.hpp"

namespace planish {

/// From the most exact to the least. `int16` and `int8` round each row of the data with a scale of its own,
/// at run time. `int8_fixed` has one scale for the whole tensor, from calibration.
enum class Precision : uint8_t {
  fp32,
  tf32,
  int16,
  fp16,
  bf16,
  int8_weights,
  int8,
  int8_fixed,
  int4_weights
};

std::string_view to_string(Precision precision);
std::optional<Precision> precision_named(std::string_view name);

inline bool rounds_rows(Precision precision) {
  return precision == Precision::int16 || precision == Precision::int8;
}

/// Whether any source node whose work the node does has one of these names, or matches it as a wildcard.
bool is_named_by(const Node& node, std::span<const std::string> patterns);
bool matches_name(const std::string& pattern, const std::string& name);

/// Gives each node that has no name that of its first output, in subgraphs too.
void name_nodes(Graph& graph);

/// The precision that each node is allowed. It is fixed before lowering, and speaks of the nodes of the
/// user's model, so it holds however a backend fuses them.
struct PrecisionPlan {
  /// A precision that this release lacks counts as fp32.
  static PrecisionPlan of(const BuildOptions& options);

  /// For a fused node, the most exact of the layers whose work it does.
  Precision of(const Node& node) const;
  /// The entry that decides that; null if there is none.
  const LayerPlan* layer_of(const Node& node) const;
  /// Whether fp32 is demanded of the node by name, which also forbids what the model itself allows.
  bool demands_fp32(const Node& node) const { return is_named_by(node, kept); }
  /// Whether any node may have it.
  bool uses(Precision precision) const;
  /// Gives fp32 to the nodes that would have had this precision.
  void withdraw(Precision precision);

  Precision usual = Precision::fp32;
  std::vector<std::string> kept{};
  std::map<std::string, LayerPlan> layers{};
};

}  // namespace planish
