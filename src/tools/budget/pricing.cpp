#include "tools/budget/pricing.hpp"

#include <algorithm>
#include <cmath>

#include "api/run_limits.hpp"
#include "tools/budget/timing.hpp"

namespace planish::budget {
namespace {

// For all the builds that try one group alone.
constexpr double kProbingSeconds = 25;

/// A step's time is steadier so, and hardly depends on the number of cores.
Context on_one_thread(const Context& context) {
  return context.engine().context({.threads = 1, .seed = 0});
}

/// Each group's share of the squared error: that of a build in which it alone has the format. Where builds
/// are slow, neighbouring groups share one.
std::vector<double> error_shares(const Planner& planner, const std::vector<Group>& groups,
                                 Precision precision, Tell tell) {
  std::vector<size_t> open;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].costs.size() > 1) open.push_back(i);
  }
  std::vector<double> shares(groups.size());
  const double start = RunLimits::now();
  double total = 1e-30;
  for (size_t done = 0, builds = 0; done < open.size(); ++builds) {
    tell("layers", 0.3 + 0.7 * static_cast<double>(done) / static_cast<double>(open.size()));
    const double spent = RunLimits::now() - start;
    const double affordable =
        builds == 0 ? INFINITY : (kProbingSeconds - spent) / spent * static_cast<double>(builds);
    const size_t left = open.size() - done;
    const size_t count = std::clamp<size_t>(std::lrint(static_cast<double>(left) / std::max(affordable, 1.0)),
                                            1, std::min(left, open.size() / 12 + 1));
    Formats formats = planner.all_in(Precision::fp32);
    for (const size_t group : std::span(open).subspan(done, count)) assign(formats, groups[group], precision);
    BuildOptions plan = planner.plan_of(formats);
    // Their tables take longer to make than these few runs gain by them.
    plan.disable.emplace_back("cpu-pairs");
    Context context = planner.context_for(plan);
    // Held finite, so that shares of it can be taken.
    const double error = std::pow(std::min(planner.probed_error(context), 1e3), 2);
    for (const size_t group : std::span(open).subspan(done, count))
      shares[group] = error / static_cast<double>(count);
    total += error, done += count;
  }
  for (double& share : shares) share /= total;
  return shares;
}

bool is_attention(const Layer& layer) {
  return layer.kind == Layer::Kind::attention;
}

/// Of a build in which attention alone has the format.
double attention_error(const Planner& planner, Precision precision) {
  Formats formats;
  for (const Layer& layer : planner.layers())
    formats.push_back(is_attention(layer) ? precision : Precision::fp32);
  const BuildOptions plan = planner.plan_of(formats);
  if (plan.layers.empty()) return 0;
  Context context = planner.context_for(plan);
  return planner.probed_error(context);
}

/// Divides a squared error among the groups whose first layer `takes` part, by their shares.
void share_out(double squared_error, Precision precision, std::span<const double> shares,
               std::vector<Group>& groups, FunctionRef<bool(size_t layer)> takes) {
  double reached = 1e-30;
  for (size_t i = 0; i < groups.size(); ++i) reached += takes(groups[i].layers.front()) ? shares[i] : 0;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (takes(groups[i].layers.front()) && groups[i].costs.contains(precision))
      groups[i].costs[precision].squared_error = squared_error * shares[i] / reached;
  }
}

}  // namespace

std::vector<Group> priced_groups(Planner& planner, const Formats& offered, Precision probed, Tell tell) {
  const std::vector<Layer>& layers = planner.layers();
  std::map<Precision, Context> contexts;
  contexts.emplace(Precision::fp32, on_one_thread(planner.fp32()));
  std::map<Precision, double> squared_errors;
  for (const Precision precision : offered) {
    tell("time", 0.1 * static_cast<double>(contexts.size()) / static_cast<double>(offered.size()));
    Context context = planner.context_for(planner.plan_of(planner.all_in(precision)));
    const double error = planner.probed_error(context);
    if (!std::isfinite(error)) continue;
    squared_errors[precision] = error * error;
    contexts.emplace(precision, on_one_thread(context));
  }
  std::vector<Group> groups = timed_groups(layers, timed_steps(contexts, planner.judge()));
  contexts.clear();
  for (Group& group : groups) {
    std::erase_if(group.costs, [&](const auto& format) {
      return std::ranges::none_of(group.layers,
                                  [&](size_t layer) { return suits(layers[layer], format.first); });
    });
    drop_slow_formats(group);
  }
  const std::vector<double> shares = error_shares(planner, groups, probed, tell);
  for (const auto& [precision, squared_error] : squared_errors) {
    // Formats rank differently for attention, whose scores are amplified by the softmax.
    const double of_attention =
        std::min(std::pow(attention_error(planner, precision), 2), 0.9 * squared_error);
    for (const bool wanted : {true, false}) {
      share_out(wanted ? of_attention : squared_error - of_attention, precision, shares, groups,
                [&, format = precision](size_t i) {
                  return suits(layers[i], format) && is_attention(layers[i]) == wanted;
                });
    }
  }
  return groups;
}

}  // namespace planish::budget
