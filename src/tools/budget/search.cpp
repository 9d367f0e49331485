// Estimates only put the choices in order. Whatever is returned has been built, judged and timed.
#include "tools/budget/search.hpp"

#include <algorithm>
#include <cmath>

#include "api/run_limits.hpp"
#include "backends/cpu/backend.hpp"
#include "base/log.hpp"
#include "compiler/engine_impl.hpp"
#include "tools/budget/pricing.hpp"
#include "tools/budget/timing.hpp"
#include "tools/calibration/sample_reading.hpp"

namespace planish::budget {
namespace {

// An engine that is no faster than this is not worth its error.
constexpr double kMinSpeedup = 1.03;
// Fixed scales clip what the samples did not reach, so they must be clearly faster than a scale for each row.
constexpr double kMinFixedSpeedup = 1.12;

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

/// A plan that has been tried.
struct Candidate {
  BuildOptions options;
  Verdict verdict{};
  std::vector<PrecisionReport::Layer> layers{};
};

/// The fewest rungs whose estimated time is within a hundredth of that of them all. The last rungs add much
/// error and save little time, and without them there is a margin for data that is unlike the samples.
size_t worthwhile_count(const std::vector<Group>& groups, std::span<const Rung> rungs) {
  Formats held(groups.size(), Precision::fp32);
  std::vector<double> totals{0};
  for (const Group& group : groups) totals.back() += group.costs.at(Precision::fp32).seconds;
  for (const auto& [group, precision] : rungs) {
    const auto& costs = groups[group].costs;
    totals.push_back(totals.back() - costs.at(std::exchange(held[group], precision)).seconds +
                     costs.at(precision).seconds);
  }
  return std::ranges::find_if(totals, [&](double total) { return total <= 1.01 * totals.back(); }) -
         totals.begin();
}

class Search {
 public:
  Search(const Overridden& given, const BuildOptions& options, const SearchOptions& search_options)
      : progress_(options.progress),
        max_error_(options.max_error.value()),
        is_for_qdq_(search_options.as_qdq),
        planner_(given.network, given.samples, options, search_options) {}

  Found run() {
    std::vector<Candidate> candidates;
    const bool tries_fixed = is_for_qdq_ || is_mostly_convolution();
    routes_ = tries_fixed && !is_for_qdq_ ? 2 : 1;
    if (!is_for_qdq_) candidates.push_back(climb(row_formats(), Precision::int8));
    if (tries_fixed) {
      planner_.choose_ranges([&](std::string_view stage, double share) { tell(stage, share); });
      candidates.push_back(climb(
          is_for_qdq_ ? Formats{Precision::int8_fixed} : Formats{Precision::int16, Precision::int8_fixed},
          Precision::int8_fixed));
    }
    return fastest_of(candidates);
  }

 private:
  /// `share` is of the work on one set of formats.
  void tell(std::string_view stage, double share) const {
    report(progress_, stage, 0.05 + 0.9 * (route_ + share) / routes_);
  }

  Formats row_formats() const {
    Formats formats{Precision::int16, Precision::fp16, Precision::int8_weights, Precision::int8,
                    Precision::int4_weights};
    if (cpu::runs_bf16()) formats.push_back(Precision::bf16);
    std::erase_if(formats, [&](Precision precision) {
      return std::ranges::none_of(planner_.layers(),
                                  [&](const Layer& layer) { return suits(layer, precision); });
    });
    return formats;
  }

  /// Between dense layers, fixed scales are no faster than a scale for each row, and less exact.
  bool is_mostly_convolution() const {
    return 2 * std::ranges::count(planner_.layers(), Layer::Kind::convolution, &Layer::kind) >
           std::ssize(planner_.layers());
  }

  Candidate candidate_at(const std::vector<Group>& groups, std::span<const Rung> rungs) const {
    Formats formats = planner_.all_in(Precision::fp32);
    for (const auto& [group, precision] : rungs) assign(formats, groups[group], precision);
    Candidate candidate{planner_.plan_of(formats)};
    candidate.layers.resize(planner_.layers().size());
    for (const Group& group : groups) {
      const auto count = static_cast<double>(group.layers.size());
      for (const size_t i : group.layers) {
        const Group::Cost& cost = group.costs.at(formats[i]);
        candidate.layers[i] = {
            planner_.layers()[i].name,
            planner_.layers()[i].op,
            std::string(to_string(suits(planner_.layers()[i], formats[i]) ? formats[i] : Precision::fp32)),
            std::sqrt(cost.squared_error / count),
            group.costs.at(Precision::fp32).seconds / count,
            cost.seconds / count};
      }
    }
    return candidate;
  }

  /// The highest rung within the budget, by bisection.
  Candidate climb(const Formats& offered, Precision probed) {
    const std::vector<Group> groups = priced_groups(
        planner_, offered, probed, [&](std::string_view stage, double share) { tell(stage, 0.7 * share); });
    const std::vector<Rung> rungs = ladder(groups);
    Candidate best = candidate_at(groups, {});
    size_t passed = 0, failed = rungs.size() + 1;
    for (size_t count = rungs.size(); failed - passed > 1; count = (passed + failed) / 2) {
      tell("search", 1 - 0.3 * std::log(failed - passed) / std::log(rungs.size() + 1));
      Candidate candidate = candidate_at(groups, std::span(rungs).first(count));
      Context context = planner_.context_for(candidate.options);
      candidate.verdict = planner_.judge()(context);
      if (std::isfinite(candidate.verdict.error)) {
        const std::vector<double> times =
            seconds_per_run(std::array{&planner_.fp32(), &context}, planner_.judge(), 2);
        trials_.push_back({candidate.verdict.error, times[0] / times[1]});
      }
      const bool passes = candidate.verdict.is_within(max_error_);
      (passes ? passed : failed) = count;
      if (passes) best = std::move(candidate);
    }
    if (const size_t count = worthwhile_count(groups, std::span(rungs).first(passed)); count < passed) {
      Candidate safer = candidate_at(groups, std::span(rungs).first(count));
      Context context = planner_.context_for(safer.options);
      safer.verdict = planner_.judge()(context);
      if (safer.verdict.is_within(max_error_) && safer.verdict.error <= best.verdict.error)
        best = std::move(safer);
    }
    ++route_;
    if (!unchanged_) unchanged_ = candidate_at(groups, {});
    return best;
  }

  /// A second candidate has fixed scales.
  Found fastest_of(const std::vector<Candidate>& candidates) {
    std::vector<Context> contexts;
    for (const Candidate& candidate : candidates) contexts.push_back(planner_.context_for(candidate.options));
    tell("search", 0);
    std::vector<Context*> rivals;
    for (Context& context : contexts) rivals.push_back(&context);
    rivals.push_back(&planner_.fp32());
    std::vector<double> times = seconds_per_run(rivals, planner_.judge(), 8);
    const double fp32_seconds = times.back();
    times.pop_back();
    const size_t fastest = times.back() * kMinFixedSpeedup < times.front() ? times.size() - 1 : 0;
    const bool gains =
        !candidates[fastest].options.layers.empty() && times[fastest] * kMinSpeedup < fp32_seconds;
    if (!gains) {
      log_message(Severity::warning,
                  "no faster format keeps the error within {:.3g}%, so all layers stay in fp32",
                  100 * max_error_);
      unchanged_.value().verdict = planner_.judge()(planner_.fp32());
    }
    const Candidate& chosen = gains ? candidates[fastest] : unchanged_.value();
    return {chosen.options,
            {.max_error = max_error_,
             .error = chosen.verdict.error,
             .output = chosen.verdict.output,
             .worst = chosen.verdict.worst,
             .fp32_seconds = fp32_seconds,
             .seconds = gains ? times[fastest] : fp32_seconds,
             .calibration_samples = planner_.calibrated_count(),
             .judged_samples = planner_.judged_count(),
             .layers = chosen.layers,
             .trials = trials_},
            chosen.verdict.outputs};
  }

  const ProgressCallback& progress_;
  double max_error_;
  bool is_for_qdq_;
  Planner planner_;
  std::optional<Candidate> unchanged_;
  std::vector<PrecisionReport::Trial> trials_;
  /// The sets of formats that have been searched, and that will be.
  double route_ = 0, routes_ = 1;
};

}  // namespace

Found search(const Network& network, const BuildOptions& options, const SearchOptions& search_options) {
  check_search(options);
  const double start = RunLimits::now();
  report(options.progress, "calibrate", 0);
  Found found = Search(Overridden(network, options.samples), options, search_options).run();
  found.report.search_seconds = RunLimits::now() - start;
  return found;
}

}  // namespace planish::budget
