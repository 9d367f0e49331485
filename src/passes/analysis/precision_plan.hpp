#pragma once

#include <map>

#include "graph/graph.hpp"
#include "planish/engine.hpp"

namespace planish {

/// From the most exact to the least.
enum class Precision : uint8_t { fp32, tf32, fp16, bf16 };

std::string_view to_string(Precision precision);

/// The precision that each node is allowed. It is fixed before lowering, and speaks of the nodes of the
/// user's model, so it holds however a backend fuses them.
struct PrecisionPlan {
  /// From `precision`, which must be the name of one, and `keep_fp32`.
  static PrecisionPlan of(const BuildOptions& options);

  /// For a fused node, the most exact of those whose work it does.
  Precision of(const Node& node) const;
  /// Whether fp32 is demanded of the node by name, which also forbids what the model itself allows.
  bool demands_fp32(const Node& node) const;
  /// Whether any node may have it.
  bool uses(Precision precision) const;
  /// Gives fp32 to the nodes that would have had this precision.
  void withdraw(Precision precision);

  Precision usual = Precision::fp32;
  /// The exceptions, by the name of the node.
  std::map<std::string, Precision> by_node{};
};

}  // namespace planish
