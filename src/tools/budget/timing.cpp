#include "tools/budget/timing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "api/run_limits.hpp"

namespace planish::budget {
namespace {

// Of a context's turn, over all the typical inputs. A slow model runs just once.
constexpr double kTurnSeconds = 0.03;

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

/// The least of one turn's runs, and how many those were.
std::pair<double, size_t> take_turn(Context& context, const std::vector<Input>& inputs, double seconds) {
  double least = INFINITY;
  size_t runs = 0;
  for (double spent = 0; spent < seconds && runs < 1000; ++runs) {
    const double start = RunLimits::now();
    context.run(inputs);
    const double elapsed = RunLimits::now() - start;
    least = std::min(least, elapsed), spent += elapsed;
  }
  return {least, runs};
}

std::vector<size_t> owners_of(const ProfileStep& step, const std::map<std::string, size_t>& owners) {
  std::vector<size_t> found;
  for (const SourceNode& node : step.nodes) {
    if (const auto owner = owners.find(node.name); owner != owners.end()) found.push_back(owner->second);
  }
  return found;
}

}  // namespace

std::vector<double> seconds_per_run(std::span<Context* const> contexts, const Judge& judge, int turns) {
  const auto typical = judge.typical_inputs();
  const auto count = static_cast<double>(typical.size());
  std::vector<double> means(contexts.size());
  for (const std::vector<Input>* inputs : typical) {
    std::vector<double> least(contexts.size(), INFINITY);
    for (int turn = 0; turn < turns; ++turn) {
      for (size_t i = 0; i < contexts.size(); ++i)
        least[i] = std::min(least[i], take_turn(*contexts[i], *inputs, kTurnSeconds / count).first);
    }
    for (size_t i = 0; i < contexts.size(); ++i) means[i] += least[i] / count;
  }
  return means;
}

std::map<Precision, std::vector<ProfileStep>> timed_steps(std::map<Precision, Context>& contexts,
                                                          const Judge& judge) {
  constexpr int kTurns = 4;
  const auto typical = judge.typical_inputs();
  const auto count = static_cast<double>(typical.size());
  std::map<Precision, std::vector<ProfileStep>> all;
  for (const std::vector<Input>* inputs : typical) {
    std::map<Precision, size_t> runs;
    for (auto& [precision, context] : contexts)
      runs[precision] = take_turn(context, *inputs, kTurnSeconds / count).second;
    std::map<Precision, std::vector<ProfileStep>> least;
    for (int turn = 0; turn < kTurns; ++turn) {
      for (auto& [precision, context] : contexts) {
        const std::vector<ProfileStep> steps = profile(context, *inputs, {.runs = runs[precision]}).steps;
        std::vector<ProfileStep>& held = least.try_emplace(precision, steps).first->second;
        for (size_t i = 0; i < held.size() && held.size() == steps.size(); ++i)
          held[i].fastest_seconds = std::min(held[i].fastest_seconds, steps[i].fastest_seconds);
      }
    }
    for (const auto& [precision, steps] : least) {
      for (const ProfileStep& step : steps) all[precision].emplace_back(step).fastest_seconds /= count;
    }
  }
  return all;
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
