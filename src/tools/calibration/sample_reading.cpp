#include "tools/calibration/sample_reading.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "compiler/network_impl.hpp"
#include "formats/overridable.hpp"

namespace planish {
namespace {

/// The overridable inputs that any of the samples feeds.
std::vector<std::string> overridden_by(const std::vector<Sample>& samples, const Network& network) {
  if (network.overridable_inputs().empty()) return {};
  std::set<std::string> fed;
  for (const Sample& sample : samples) {
    with_sample(sample, [&](const std::vector<Input>& inputs) {
      for (const Input& input : inputs) {
        if (!input.value.is_none()) fed.insert(input.name);
      }
    });
  }
  std::vector<std::string> names;
  for (const TensorInfo& info : network.overridable_inputs()) {
    if (fed.contains(info.name)) names.push_back(info.name);
  }
  return names;
}

}  // namespace

void with_sample(const Sample& sample, FunctionRef<void(std::vector<Input>&)> use) {
  try {
    std::vector<Input> inputs = sample.read();
    use(inputs);
  } catch (const Error& error) {
    std::vector<Diagnostic> problems = error.diagnostics();
    for (Diagnostic& problem : problems) {
      if (problem.message.find(sample.name) == std::string::npos)
        problem.message = text("{}: {}", sample.name, problem.message);
    }
    throw Error(std::move(problems));
  }
}

Overridden::Overridden(const Network& original, std::vector<Sample> given)
    : network(original), samples(std::move(given)) {
  const std::vector<std::string> names = overridden_by(samples, original);
  if (names.empty()) return;
  Model model = original.impl().model;
  defaults_ = make_inputs(model, names);
  network = make_network(std::move(model));
  for (Sample& sample : samples) {
    sample.read = [defaults = defaults_, read = sample.read] {
      std::vector<Input> inputs = read();
      std::erase_if(
          inputs, [&](const Input& input) { return input.value.is_none() && defaults.contains(input.name); });
      for (const auto& [name, tensor] : defaults) {
        if (std::ranges::count(inputs, name, &Input::name) == 0) inputs.emplace_back(name, Value(tensor));
      }
      return inputs;
    };
  }
}

Network Overridden::with_defaults(const Network& result) const {
  if (defaults_.empty()) return result;
  Model model = result.impl().model;
  restore_defaults(model, defaults_);
  return make_network(std::move(model));
}

}  // namespace planish
