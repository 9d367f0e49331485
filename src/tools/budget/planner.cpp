#include "tools/budget/planner.hpp"

#include <algorithm>

#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "tools/budget/timing.hpp"

namespace planish::budget {
namespace {

// These are held in memory, and run for each trial.
constexpr size_t kMaxJudged = 64;
constexpr size_t kMaxCalibrated = 256;

/// Every second sample from `first` on, or evenly spaced ones of those.
std::vector<Sample> half_of(const std::vector<Sample>& samples, size_t first, size_t most) {
  const size_t available = (samples.size() + 1 - first) / 2, count = std::min(available, most);
  std::vector<Sample> half;
  for (size_t i = 0; i < count; ++i) half.push_back(samples[first + i * available / count * 2]);
  return half;
}

Network with_names(const Network& network) {
  Model model = network.impl().model;
  name_nodes(model.graph);
  return make_network(std::move(model));
}

BuildOptions without_search(BuildOptions options) {
  options.samples.clear();
  options.max_error.reset();
  options.metric = nullptr;
  return options;
}

}  // namespace

Planner::Planner(const Network& network, const std::vector<Sample>& samples, const BuildOptions& options,
                 const SearchOptions& search_options)
    : as_qdq_(search_options.as_qdq),
      context_options_{.threads = search_options.threads, .seed = 0},
      network_(with_names(network)),
      base_(without_search(options)),
      calibrated_(half_of(samples, 0, kMaxCalibrated)),
      judged_(half_of(samples, 1, kMaxJudged)),
      fp32_(context_for(base_)),
      judge_(fp32_, judged_, options.metric),
      probe_judge_(fp32_, probe_samples(), nullptr),
      layers_(observe_layers(network_, base_, context_options_, calibrated_)) {}

std::span<const Sample> Planner::probe_samples() {
  constexpr double kProbeSeconds = 0.1;
  const double seconds = seconds_per_run(std::array{&fp32_}, judge_, 1).front();
  const auto affordable = static_cast<size_t>(std::clamp(kProbeSeconds / seconds, 2.0, 8.0));
  return std::span(calibrated_).first(std::min(affordable, calibrated_.size()));
}

void Planner::choose_ranges(Tell tell) {
  std::optional<std::pair<double, Ranges>> best;
  BuildOptions options = base_;
  options.progress = [&](const Progress& progress) { tell(progress.stage, 0); };
  for (const Ranges& ranges : observe_ranges(network_, options, context_options_, calibrated_)) {
    ranges_ = ranges;
    Context context = context_for(plan_of(all_in(Precision::int8_fixed)));
    if (const double error = probed_error(context); !best || error < best->first) best = {error, ranges};
  }
  ranges_ = best.value().second;
}

Formats Planner::all_in(Precision precision) const {
  Formats formats(layers_.size(), precision);
  return formats;
}

BuildOptions Planner::plan_of(const Formats& formats) const {
  BuildOptions plan = base_;
  for (size_t i = 0; i < layers_.size(); ++i) {
    if (formats[i] == Precision::fp32 || !suits(layers_[i], formats[i])) continue;
    const bool is_int8 = formats[i] == Precision::int8 || formats[i] == Precision::int8_fixed;
    LayerPlan& layer = plan.layers[layers_[i].name] = is_int8 ? layers_[i].statistics : LayerPlan();
    layer.format = to_string(formats[i]);
    // Each kind of int8 stores only what it reads.
    if (formats[i] == Precision::int8) layer.lows = layer.highs = {};
    if (formats[i] == Precision::int8_fixed) layer.spreads = {};
  }
  if (std::ranges::count(formats, Precision::int8_fixed) > 0) plan.ranges = ranges_;
  return plan;
}

Context Planner::context_for(BuildOptions options) const {
  options.targets.clear();
  options.cache.clear();
  options.progress = nullptr;
  const Engine engine = as_qdq_ ? build_as_planned(as_qdq_(options), {.workspace = options.workspace})
                                : build_as_planned(network_, options);
  return engine.context(context_options_);
}

bool suits(const Layer& layer, Precision precision) {
  if (layer.kind == Layer::Kind::attention)
    return precision == Precision::fp32 || rounds_rows(precision) || precision == Precision::bf16;
  const bool is_for_matrices = precision == Precision::int8_weights || precision == Precision::int4_weights;
  return is_for_matrices ? layer.has_few_rows && layer.kind == Layer::Kind::matrix
                         : layer.has_few_rows || precision != Precision::fp16;
}

void assign(Formats& formats, const Group& group, Precision precision) {
  for (const size_t layer : group.layers) formats[layer] = precision;
}

}  // namespace planish::budget
