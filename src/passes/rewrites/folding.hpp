#pragma once

#include "passes/rewrites/rules.hpp"

namespace planish {

/// Evaluates nodes whose inputs are all constant. It and its copies share one budget, in proportion to the
/// graph's weights; what does not fit is left for the run, where the workspace caps it.
SweepRule constant_folder(const Graph& graph);

}  // namespace planish
