#include "tools/calibration/verdict.hpp"

#include <algorithm>
#include <cmath>

#include "base/log.hpp"
#include "passes/analysis/queries.hpp"

namespace planish {
namespace {

constexpr size_t kMaxLayersNamed = 3;

bool selects_elements(const Node& node) {
  const auto has_selection = [](const Attribute& attribute) {
    return attribute.graph && std::ranges::any_of(attribute.graph->nodes, selects_elements);
  };
  return is_any_of(node, {"TopK", "NonMaxSuppression", "NonZero", "Compress", "Unique"}) ||
         std::ranges::any_of(node.attrs, has_selection);
}

/// The values that follow from a ranking or a selection. A good detector may give its boxes in another order,
/// and element by element they are then all wrong.
std::vector<bool> selected_values(const Graph& graph) {
  std::vector<bool> is_selected(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool follows = selects_elements(node) || std::ranges::any_of(node.inputs, [&](ValueId id) {
                           return id != kNoValue && is_selected[id];
                         });
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) is_selected[id] = follows;
    }
  }
  return is_selected;
}

std::string as_percent(double fraction) {
  return text("{:.0f}%", 100 * fraction);
}

std::string remedies(const Quantization& result, const QuantizeOptions& options) {
  std::string layers;
  for (const LayerError& layer :
       std::span(result.layers).first(std::min(result.layers.size(), kMaxLayersNamed)))
    layers += text("{}\"{}\" ({} alone)", layers.empty() ? ": " : ", ", layer.name, as_percent(layer.error));
  return text(
             "Check that the samples are prepared as the model expects; try the method {}; or exclude the "
             "worst "
             "layers{}",
             options.method == "minmax" ? "percentile or entropy" : "minmax", layers) +
         ". max_error (--max-error) does the last two by itself";
}

}  // namespace

void check_not_ruined(const Quantization& result, const Graph& graph, const std::vector<SampleErrors>& errors,
                      const QuantizeOptions& options) {
  const std::vector<bool> is_selected = selected_values(graph);
  for (size_t i = 0; i < errors.size(); ++i) {
    const auto& [name, error, worst] = result.outputs[i];
    if (worst.error <= options.allow_error) continue;
    if (is_selected[graph.outputs[i]] || errors[i].has_unlike()) {
      log_message(
          Severity::warning,
          "output \"{}\" differs widely, but its order or length depends on the data, so that need not be a "
          "fault; check the model's accuracy on your task",
          name);
    } else if (error <= options.allow_error) {
      log_message(Severity::warning, "output \"{}\" is off by {} on {}", name, as_percent(worst.error),
                  worst.sample);
    } else {
      fail(ErrorCode::run_failed,
           "int8 ruins the model: output \"{}\" is off by {}, and by {} on {}, where {} is allowed. {}. To "
           "have it as "
           "it is, raise allow_error (--allow-error)",
           name, as_percent(error), as_percent(worst.error), worst.sample, as_percent(options.allow_error),
           remedies(result, options));
    }
  }
}

}  // namespace planish
