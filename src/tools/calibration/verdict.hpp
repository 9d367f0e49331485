// Whether a quantised model is fit to be handed over.
#pragma once

#include "graph/graph.hpp"
#include "planish/quantize.hpp"
#include "tools/calibration/sample_errors.hpp"

namespace planish {

/// Throws `run_failed`, with what to try, if an output is further off than the options allow. It only warns
/// of single samples, and of outputs whose elements cannot be paired. `errors` are those of the graph's
/// outputs.
void check_not_ruined(const Quantization& result, const Graph& graph, const std::vector<SampleErrors>& errors,
                      const QuantizeOptions& options);

}  // namespace planish
