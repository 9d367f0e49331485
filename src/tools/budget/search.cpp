// Estimates only put the choices in order. Whatever is returned has been built, judged and timed.
#include "tools/budget/search.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "backends/cpu/backend.hpp"
#include "base/log.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "tools/budget/timing.hpp"
#include "tools/calibration/sample_reading.hpp"

namespace planish::budget {
namespace {

// These are held in memory, and run for each trial.
constexpr size_t kMaxJudged = 64;
constexpr size_t kMaxCalibrated = 256;
// For all the builds that try one group alone, and for the runs of each.
constexpr double kProbingSeconds = 30, kProbeRunSeconds = 0.25;
// An engine that is no faster than this is not worth its error.
constexpr double kMinSpeedup = 1.03;

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void check_search(const BuildOptions& options) {
  const auto expect = [](bool condition, std::string_view message) {
    if (!condition) fail(ErrorCode::invalid_option, "{}", message);
  };
  expect(
      options.max_error >= 0 && options.max_error < 1,
      text("max_error is a fraction from 0 up to 1, such as 0.01 or 1%, not {}", options.max_error.value()));
  expect(
      options.samples.size() >= 2,
      "max_error needs at least two samples, and works best with 32 or more: half of them calibrate, and the "
      "others judge");
  expect(options.precision == "fp32" && options.layers.empty(),
         "with max_error, the search chooses the precision");
  expect(options.optimize, "max_error needs optimisation");
  expect(options.backend == std::vector<std::string>{"cpu"}, "max_error searches for the cpu backend alone");
}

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

/// A format for each layer.
using Formats = std::vector<Precision>;

/// A plan that has been tried.
struct Candidate {
  BuildOptions options;
  Verdict verdict{};
  std::vector<PrecisionReport::Layer> layers{};
};

class Search {
 public:
  Search(const Overridden& given, const BuildOptions& options, const SearchOptions& search_options)
      : options_(options),
        max_error_(options.max_error.value()),
        as_qdq_(search_options.as_qdq),
        context_options_{.threads = search_options.threads, .seed = 0},
        network_(with_names(given.network)),
        base_(without_search(options)),
        calibrated_(half_of(given.samples, 0, kMaxCalibrated)),
        judged_(half_of(given.samples, 1, kMaxJudged)),
        fp32_(context_for(base_)),
        judge_(fp32_, judged_, options.metric),
        fp32_seconds_(seconds_per_run(fp32_, judge_)),
        probe_judge_(fp32_, probe_samples(), nullptr),
        layers_(observe_layers(network_, observing_options(), context_options_, calibrated_)) {}

  Found run() {
    std::vector<Candidate> candidates;
    const bool tries_fixed = as_qdq_ || is_mostly_convolution();
    routes_ = tries_fixed && !as_qdq_ ? 2 : 1;
    if (!as_qdq_) candidates.push_back(climb(row_formats(), Precision::int8));
    if (tries_fixed) {
      choose_ranges();
      candidates.push_back(
          climb(as_qdq_ ? Formats{Precision::int8_fixed} : Formats{Precision::int16, Precision::int8_fixed},
                Precision::int8_fixed));
    }
    return fastest_of(candidates);
  }

 private:
  /// `share` is of the work on one set of formats.
  void tell(std::string_view stage, double share) const {
    report(options_.progress, stage, 0.05 + 0.9 * (route_ + share) / routes_);
  }

  BuildOptions observing_options() const {
    BuildOptions options = base_;
    options.progress = options_.progress;
    return options;
  }

  Context context_for(BuildOptions options) const {
    options.targets.clear();
    options.cache.clear();
    options.progress = nullptr;
    const Engine engine = as_qdq_ ? build_as_planned(as_qdq_(options), {.workspace = options.workspace})
                                  : build_as_planned(network_, options);
    return engine.context(context_options_);
  }

  std::span<const Sample> probe_samples() const {
    const auto affordable = static_cast<size_t>(std::clamp(kProbeRunSeconds / fp32_seconds_, 2.0, 8.0));
    return std::span(calibrated_).first(std::min(affordable, calibrated_.size()));
  }

  /// Formats that only shrink the weights gain nothing on many rows.
  static bool suits(const Layer& layer, Precision precision) {
    const bool is_for_matrices = precision == Precision::int8_weights || precision == Precision::int4_weights;
    return is_for_matrices ? layer.has_few_rows && !layer.is_convolution
                           : layer.has_few_rows || precision != Precision::fp16;
  }

  Formats row_formats() const {
    Formats formats{Precision::int16, Precision::fp16, Precision::int8_weights, Precision::int8,
                    Precision::int4_weights};
    if (cpu::runs_bf16()) formats.push_back(Precision::bf16);
    std::erase_if(formats, [&](Precision precision) {
      return std::ranges::none_of(layers_, [&](const Layer& layer) { return suits(layer, precision); });
    });
    return formats;
  }

  /// Between dense layers, fixed scales are no faster than a scale for each row, and less exact.
  bool is_mostly_convolution() const {
    return 2 * std::ranges::count(layers_, true, &Layer::is_convolution) > std::ssize(layers_);
  }

  BuildOptions plan_of(const Formats& formats) const {
    BuildOptions plan = base_;
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (formats[i] == Precision::fp32 || !suits(layers_[i], formats[i])) continue;
      LayerPlan& layer = plan.layers[layers_[i].name] = {std::string(to_string(formats[i]))};
      if (formats[i] == Precision::int8) layer.spreads = layers_[i].statistics.spreads;
      if (formats[i] == Precision::int8 || formats[i] == Precision::int8_fixed)
        layer.means = layers_[i].statistics.means;
    }
    if (std::ranges::count(formats, Precision::int8_fixed) > 0) plan.ranges = ranges_;
    return plan;
  }

  Formats all_in(Precision precision) const { return Formats(layers_.size(), precision); }

  /// Held finite, so that shares of it can be taken.
  double probed_squared_error(Context context) const {
    return std::pow(std::min(probe_judge_(context).error, 1e3), 2);
  }

  void choose_ranges() {
    std::optional<std::pair<double, Ranges>> best;
    BuildOptions options = base_;
    options.progress = [&](const Progress& progress) { tell(progress.stage, 0); };
    for (const Ranges& ranges : observe_ranges(network_, options, context_options_, calibrated_)) {
      ranges_ = ranges;
      const double error = probed_squared_error(context_for(plan_of(all_in(Precision::int8_fixed))));
      if (!best || error < best->first) best = {error, ranges};
    }
    ranges_ = best.value().second;
  }

  /// Each group's share of the squared error: that of a build in which it alone has the format. Where builds
  /// are slow, neighbouring groups share one.
  std::vector<double> error_shares(const std::vector<Group>& groups, Precision precision) const {
    std::vector<size_t> open;
    for (size_t i = 0; i < groups.size(); ++i) {
      if (groups[i].costs.size() > 1) open.push_back(i);
    }
    std::vector<double> shares(groups.size());
    const double start = seconds_now();
    double total = 1e-30;
    for (size_t done = 0, builds = 0; done < open.size(); ++builds) {
      tell("layers", 0.2 + 0.5 * static_cast<double>(done) / static_cast<double>(open.size()));
      const double spent = seconds_now() - start;
      const double affordable =
          builds == 0 ? INFINITY : (kProbingSeconds - spent) / spent * static_cast<double>(builds);
      const size_t left = open.size() - done;
      const size_t count =
          std::clamp<size_t>(std::lrint(static_cast<double>(left) / std::max(affordable, 1.0)), 1,
                             std::min(left, open.size() / 12 + 1));
      Formats formats = all_in(Precision::fp32);
      for (const size_t group : std::span(open).subspan(done, count))
        assign(formats, groups[group], precision);
      BuildOptions plan = plan_of(formats);
      // Their tables take longer to make than these few runs gain by them.
      plan.disable.emplace_back("cpu-pairs");
      const double error = probed_squared_error(context_for(plan));
      for (const size_t group : std::span(open).subspan(done, count))
        shares[group] = error / static_cast<double>(count);
      total += error, done += count;
    }
    for (double& share : shares) share /= total;
    return shares;
  }

  static void assign(Formats& formats, const Group& group, Precision precision) {
    for (const size_t layer : group.layers) formats[layer] = precision;
  }

  /// With the time and the estimated error of each format that is worth having.
  std::vector<Group> priced_groups(const Formats& offered, Precision probed) {
    std::map<Precision, std::vector<ProfileStep>> builds{{Precision::fp32, timed_steps(fp32_, judge_)}};
    std::map<Precision, double> squared_errors;
    for (const Precision precision : offered) {
      tell("time", 0.2 * static_cast<double>(squared_errors.size()) / static_cast<double>(offered.size()));
      Context context = context_for(plan_of(all_in(precision)));
      if (std::isfinite(probe_judge_(context).error)) builds[precision] = timed_steps(context, judge_);
      squared_errors[precision] = probed_squared_error(std::move(context));
    }
    std::vector<Group> groups = timed_groups(layers_, builds);
    for (Group& group : groups) {
      std::erase_if(group.costs, [&](const auto& format) {
        return std::ranges::none_of(group.layers,
                                    [&](size_t layer) { return suits(layers_[layer], format.first); });
      });
      drop_slow_formats(group);
    }
    const std::vector<double> shares = error_shares(groups, probed);
    for (const auto& [precision, squared_error] : squared_errors) {
      // That was the error of the layers that the format suits.
      double reached = 1e-30;
      for (size_t i = 0; i < groups.size(); ++i)
        reached += suits(layers_[groups[i].layers.front()], precision) ? shares[i] : 0;
      for (size_t i = 0; i < groups.size(); ++i) {
        if (groups[i].costs.contains(precision))
          groups[i].costs[precision].squared_error = squared_error * std::min(1.0, shares[i] / reached);
      }
    }
    return groups;
  }

  Candidate candidate_at(const std::vector<Group>& groups, std::span<const Rung> rungs) const {
    Formats formats = all_in(Precision::fp32);
    for (const auto& [group, precision] : rungs) assign(formats, groups[group], precision);
    Candidate candidate{plan_of(formats)};
    candidate.layers.resize(layers_.size());
    for (const Group& group : groups) {
      const auto count = static_cast<double>(group.layers.size());
      for (const size_t i : group.layers) {
        const Group::Cost& cost = group.costs.at(formats[i]);
        candidate.layers[i] = {
            layers_[i].name,
            layers_[i].op,
            std::string(to_string(suits(layers_[i], formats[i]) ? formats[i] : Precision::fp32)),
            std::sqrt(cost.squared_error / count),
            group.costs.at(Precision::fp32).seconds / count,
            cost.seconds / count};
      }
    }
    return candidate;
  }

  /// The highest rung within the budget, by bisection.
  Candidate climb(const Formats& offered, Precision probed) {
    const std::vector<Group> groups = priced_groups(offered, probed);
    const std::vector<Rung> rungs = ladder(groups);
    Candidate best = candidate_at(groups, {});
    size_t passed = 0, failed = rungs.size() + 1;
    for (size_t count = rungs.size(); failed - passed > 1; count = (passed + failed) / 2) {
      tell("search", 1 - 0.3 * std::log(failed - passed) / std::log(rungs.size() + 1));
      Candidate candidate = candidate_at(groups, std::span(rungs).first(count));
      Context context = context_for(candidate.options);
      candidate.verdict = judge_(context);
      if (std::isfinite(candidate.verdict.error))
        trials_.push_back({candidate.verdict.error, fp32_seconds_ / seconds_per_run(context, judge_)});
      const bool passes = candidate.verdict.is_within(max_error_);
      (passes ? passed : failed) = count;
      if (passes) best = std::move(candidate);
    }
    ++route_;
    if (!unchanged_) unchanged_ = candidate_at(groups, {});
    return best;
  }

  Found fastest_of(const std::vector<Candidate>& candidates) {
    std::vector<Context> contexts;
    for (const Candidate& candidate : candidates) contexts.push_back(context_for(candidate.options));
    // They take turns, so that a busy moment does not decide.
    constexpr int kTurns = 3;
    std::vector<double> times(candidates.size(), INFINITY);
    double fp32_seconds = INFINITY;
    for (int turn = 0; turn < kTurns; ++turn) {
      tell("search", 0);
      fp32_seconds = std::min(fp32_seconds, seconds_per_run(fp32_, judge_));
      for (size_t i = 0; i < times.size(); ++i)
        times[i] = std::min(times[i], seconds_per_run(contexts[i], judge_));
    }
    const size_t fastest = std::ranges::min_element(times) - times.begin();
    const bool gains =
        !candidates[fastest].options.layers.empty() && times[fastest] * kMinSpeedup < fp32_seconds;
    if (!gains) {
      log_message(Severity::warning,
                  "no faster format keeps the error within {:.3g}%, so all layers stay in fp32",
                  100 * max_error_);
      unchanged_.value().verdict = judge_(fp32_);
    }
    const Candidate& chosen = gains ? candidates[fastest] : unchanged_.value();
    return {chosen.options,
            {.max_error = max_error_,
             .error = chosen.verdict.error,
             .output = chosen.verdict.output,
             .worst = chosen.verdict.worst,
             .fp32_seconds = fp32_seconds,
             .seconds = gains ? times[fastest] : fp32_seconds,
             .calibration_samples = calibrated_.size(),
             .judged_samples = judged_.size(),
             .layers = chosen.layers,
             .trials = trials_},
            chosen.verdict.outputs};
  }

  const BuildOptions& options_;
  double max_error_;
  std::function<Network(const BuildOptions&)> as_qdq_;
  ContextOptions context_options_;
  Network network_;
  BuildOptions base_;
  std::vector<Sample> calibrated_, judged_;
  Context fp32_;
  Judge judge_;
  double fp32_seconds_;
  /// On a few of the calibration samples, and by the default measure, which moves with any change.
  Judge probe_judge_;
  std::vector<Layer> layers_;
  Ranges ranges_;
  std::optional<Candidate> unchanged_;
  std::vector<PrecisionReport::Trial> trials_;
  /// The sets of formats that have been searched, and that will be.
  double route_ = 0, routes_ = 1;
};

}  // namespace

Found search(const Network& network, const BuildOptions& options, const SearchOptions& search_options) {
  check_search(options);
  const double start = seconds_now();
  report(options.progress, "calibrate", 0);
  Found found = Search(Overridden(network, options.samples), options, search_options).run();
  found.report.search_seconds = seconds_now() - start;
  return found;
}

}  // namespace planish::budget
