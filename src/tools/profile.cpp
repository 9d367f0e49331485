#include "planish/profile.hpp"

#include <algorithm>
#include <chrono>
#include <unordered_map>
#include <utility>

#include "api/context_impl.hpp"
#include "backends/registry.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/source_nodes.hpp"

namespace planish {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kFewestRuns = 3;
constexpr size_t kMaxRuns = 1000;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The median and the least.
std::pair<double, double> summarise(std::vector<double> times) {
  std::ranges::sort(times);
  return {times[times.size() / 2], times.front()};
}

/// Gathers the reports of many runs, which need not all take the same branches.
class Tally {
 public:
  size_t runs() const { return run_times_.size(); }

  void add(const std::vector<StepReport>& reports, double seconds) {
    const bool is_fastest = runs() == 0 || seconds < profile_.fastest_seconds;
    if (is_fastest) {
      profile_.fastest_seconds = seconds;
      profile_.timeline.clear();
    }
    for (const StepReport& report : reports) {
      const size_t index = index_of(report);
      ProfileStep& step = profile_.steps[index];
      Samples& samples = samples_[index];
      if (std::exchange(samples.last_run, runs()) != runs()) {
        samples.times.push_back(0);
        step.calls = 0;
        step.flops = step.bytes = 0;
      }
      samples.times.back() += report.duration;
      ++step.calls;
      step.flops += report.flops;
      step.bytes += report.bytes;
      if (is_fastest) profile_.timeline.push_back({index, report.start, report.duration});
    }
    run_times_.push_back(seconds);
  }

  Profile finish() {
    for (size_t i = 0; i < samples_.size(); ++i) {
      ProfileStep& step = profile_.steps[i];
      std::tie(step.median_seconds, step.fastest_seconds) = summarise(samples_[i].times);
    }
    profile_.runs = runs();
    profile_.median_seconds = summarise(run_times_).first;
    double left = profile_.median_seconds;
    for (const ProfileStep& step : profile_.steps) left -= step.median_seconds;
    profile_.between_steps_seconds = std::max(left, 0.0);
    return std::move(profile_);
  }

 private:
  struct Samples {
    std::vector<double> times;
    size_t last_run = SIZE_MAX;
  };

  size_t index_of(const StepReport& report) {
    const auto [entry, is_new] = indices_.try_emplace(report.node, samples_.size());
    if (is_new) {
      const Node& node = *report.node;
      profile_.steps.push_back({qualified_name(node.domain, node.op), source_nodes(node), report.kernel,
                                report.is_reference, report.output_shapes});
      profile_.steps.back().device = report.device;
      samples_.emplace_back();
    }
    return entry->second;
  }

  Profile profile_;
  std::unordered_map<const Node*, size_t> indices_;
  std::vector<Samples> samples_;
  std::vector<double> run_times_;
};

/// Holds a context, with its reports switched on, and leaves it with no inputs set.
class Recording {
 public:
  explicit Recording(Context& context) : context_(context.impl()) {
    context_->clear();
    context_->state().hold(true);
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() {
    context_->runner().set_report(nullptr);
    context_->state().hold(false);
    context_->clear();
  }

  void set(const Input& input) {
    context_->set_input(context_->engine().input_index(input.name), input.value);
  }

  const std::vector<StepReport>& run() {
    context_->choose_lane();
    // The run before may have fallen back to another runner.
    context_->runner().set_report(&reports_);
    context_->run({});
    return reports_;
  }

 private:
  Context::Impl::Turn context_;
  std::vector<StepReport> reports_;
};

}  // namespace

Profile profile(Context& context, const std::vector<Input>& inputs, const ProfileOptions& options) {
  Recording recording(context);
  for (const Input& input : inputs) recording.set(input);
  recording.run();

  Tally tally;
  const Clock::time_point began = Clock::now();
  const auto wants_more = [&] {
    if (options.runs > 0) return tally.runs() < options.runs;
    return tally.runs() < kFewestRuns || (tally.runs() < kMaxRuns && seconds_since(began) < options.seconds);
  };
  while (wants_more()) {
    const Clock::time_point start = Clock::now();
    const std::vector<StepReport>& reports = recording.run();
    tally.add(reports, seconds_since(start));
  }
  Profile result = tally.finish();
  if (is_external(context.engine().backend())) {
    for (ProfileStep& step : result.steps) {
      step.kernel = context.engine().backend();
      step.nodes.clear();
      step.is_reference = false;
    }
  }
  return result;
}

}  // namespace planish
