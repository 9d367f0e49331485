#include "tools/budget/timing.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

namespace planish::budget {
namespace {

// For each build, over all the typical inputs.
constexpr double kTimingSeconds = 0.3;

/// Disjoint sets of layers. Each is known by its first member.
class LayerSets {
 public:
  explicit LayerSets(size_t count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  size_t find(size_t layer) const { return parents_[layer] == layer ? layer : find(parents_[layer]); }
  void join(size_t a, size_t b) {
    const size_t first = find(a), second = find(b);
    parents_[std::max(first, second)] = std::min(first, second);
  }

 private:
  std::vector<size_t> parents_;
};

std::vector<size_t> owners_of(const ProfileStep& step, const std::map<std::string, size_t>& owners) {
  std::vector<size_t> found;
  for (const SourceNode& node : step.nodes) {
    if (const auto owner = owners.find(node.name); owner != owners.end()) found.push_back(owner->second);
  }
  return found;
}

}  // namespace

double seconds_per_run(Context& context, const Judge& judge) {
  using Clock = std::chrono::steady_clock;
  const auto typical = judge.typical_inputs();
  const auto count = static_cast<double>(typical.size());
  double total = 0;
  for (const std::vector<Input>* inputs : typical) {
    double least = INFINITY, spent = 0;
    for (int run = 0; run < 3 || (run < 1000 && spent < kTimingSeconds / 3 / count); ++run) {
      const Clock::time_point start = Clock::now();
      context.run(*inputs);
      const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
      least = std::min(least, seconds), spent += seconds;
    }
    total += least;
  }
  return total / count;
}

std::vector<ProfileStep> timed_steps(Context& context, const Judge& judge) {
  const auto typical = judge.typical_inputs();
  const auto count = static_cast<double>(typical.size());
  std::vector<ProfileStep> steps;
  for (const std::vector<Input>* inputs : typical) {
    for (const ProfileStep& step : profile(context, *inputs, {.seconds = kTimingSeconds / count}).steps)
      steps.emplace_back(step).fastest_seconds /= count;
  }
  return steps;
}

std::vector<Group> timed_groups(const std::vector<Layer>& layers,
                                const std::map<Precision, std::vector<ProfileStep>>& builds) {
  LayerSets sets(layers.size());
  std::map<std::string, size_t> places;
  std::map<size_t, size_t> first_readers;
  for (size_t i = 0; i < layers.size(); ++i) {
    places[layers[i].name] = i;
    sets.join(i, first_readers.try_emplace(layers[i].input, i).first->second);
  }
  std::map<std::string, size_t> owners = places;
  for (const auto& [precision, steps] : builds) {
    for (const ProfileStep& step : steps) {
      const std::vector<size_t> own = owners_of(step, places);
      if (own.empty()) continue;
      for (const size_t layer : own) sets.join(own.front(), layer);
      for (const SourceNode& node : step.nodes) owners.try_emplace(node.name, own.front());
    }
  }

  std::map<size_t, Group> groups;
  for (size_t i = 0; i < layers.size(); ++i) groups[sets.find(i)].layers.push_back(i);
  for (const auto& [precision, steps] : builds) {
    for (const ProfileStep& step : steps) {
      std::vector<size_t> own = owners_of(step, places);
      if (own.empty()) own = owners_of(step, owners);
      if (!own.empty()) groups[sets.find(own.front())].costs[precision].seconds += step.fastest_seconds;
    }
  }
  std::vector<Group> result;
  for (auto& [first, group] : groups) {
    group.costs.try_emplace(Precision::fp32);
    result.push_back(std::move(group));
  }
  return result;
}

}  // namespace planish::budget
