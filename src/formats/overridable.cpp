#include "formats/overridable.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/shape.hpp"

namespace planish {

Ids overridable_values(const Model& model) {
  if (model.overridable.empty()) return {};
  std::unordered_map<std::string_view, ValueId> constants;
  for (ValueId id = 0; id < model.graph.values.size(); ++id) {
    if (model.graph.fact(id).constant) constants.emplace(model.graph.values[id].name, id);
  }
  Ids ids;
  for (const ValueInfo& declared : model.overridable) {
    const auto found = constants.find(declared.name);
    ids.push_back(found == constants.end() ? kNoValue : found->second);
  }
  return ids;
}

std::map<std::string, Tensor> make_inputs(Model& model, std::span<const std::string> names) {
  const Ids ids = overridable_values(model);
  std::map<std::string, Tensor> defaults;
  for (const std::string& name : names) {
    const auto declared = std::ranges::find(model.overridable, name, &ValueInfo::name);
    if (declared == model.overridable.end() || defaults.contains(name)) continue;
    const ValueId id = ids[declared - model.overridable.begin()];
    defaults[name] = aligned(std::exchange(model.graph.fact(id), declared->fact).constant);
    model.graph.inputs.push_back(id);
  }
  std::erase_if(model.overridable,
                [&](const ValueInfo& declared) { return defaults.contains(declared.name); });
  return defaults;
}

void restore_defaults(Model& model, const std::map<std::string, Tensor>& defaults) {
  Ids inputs;
  for (const ValueId id : model.graph.inputs) {
    ValueInfo& value = model.graph.values[id];
    if (const auto found = defaults.find(value.name); found == defaults.end()) {
      inputs.push_back(id);
    } else {
      model.overridable.push_back(value);
      value.fact = Fact::of(found->second);
    }
  }
  model.graph.inputs = std::move(inputs);
}

}  // namespace planish
