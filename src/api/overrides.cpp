#include "api/overrides.hpp"

#include <algorithm>
#include <utility>

namespace planish {
namespace {

std::vector<std::string> overridable_state(const Engine& engine,
                                           const std::map<std::string, std::string>& state) {
  std::vector<std::string> names;
  for (const TensorInfo& info : engine.overridable_inputs()) {
    if (state.contains(info.name)) names.push_back(info.name);
  }
  return names;
}

}  // namespace

Overrides::Overrides(const Engine& engine, const std::map<std::string, std::string>& state)
    : engine_(engine), base_(Variants::of(engine, overridable_state(engine, state))) {}

bool Overrides::is_state(size_t index) const {
  return base_.defaults.contains(engine_.input(index).name);
}

void Overrides::set(size_t index, const TensorView& view, Value owner) {
  unset(index);
  entries_.insert(std::ranges::lower_bound(entries_, index, {}, &Entry::index),
                  {index, view, std::move(owner)});
}

void Overrides::unset(size_t index) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.index == index; });
}

std::vector<size_t> Overrides::indices() const {
  std::vector<size_t> result;
  for (const Entry& entry : entries_) result.push_back(entry.index);
  return result;
}

bool Overrides::has_indices(const std::vector<size_t>& others) const {
  return std::ranges::equal(entries_, others, {}, &Entry::index);
}

Engine Overrides::variant() const {
  std::vector<std::string> names;
  for (const Entry& entry : entries_) names.push_back(engine_.input(entry.index).name);
  return Variants::of(base_.engine, names).engine;
}

void Overrides::feed(Runner& runner) const {
  size_t position = base_.engine.inputs().size();
  for (const Entry& entry : entries_) runner.set_input(position++, entry.view);
}

}  // namespace planish
