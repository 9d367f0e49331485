// The layers that a search can choose a format for, and what calibration finds of them.
#pragma once

#include <array>
#include <span>

#include "planish/engine.hpp"

namespace planish::budget {

struct Layer {
  /// Those of a node in the user's model.
  std::string name, op;
  enum class Kind : uint8_t { matrix, convolution, attention } kind = Kind::matrix;
  /// Whether it usually multiplies so few rows that reading its weights is what takes the time.
  bool has_few_rows = false;
  /// Layers that read the same tensor have the same number here.
  size_t input = 0;
  /// With no format yet.
  LayerPlan statistics{};
};

/// In subgraphs too, and in the order in which they run. Those in `keep_fp32`, and weighted layers that no
/// sample reaches, are left out. The network's nodes must have names.
std::vector<Layer> observe_layers(const Network& network, const BuildOptions& options,
                                  const ContextOptions& context, std::span<const Sample> samples);

using Ranges = decltype(BuildOptions::ranges);

/// For `BuildOptions::ranges`: those that hold all that the samples reach, and those of least squared error.
std::array<Ranges, 2> observe_ranges(const Network& network, const BuildOptions& options,
                                     const ContextOptions& context, std::span<const Sample> samples);

}  // namespace planish::budget
