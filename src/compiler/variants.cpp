#include "compiler/variants.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "formats/overridable.hpp"
#include "runtime/names.hpp"

namespace planish {
namespace {

// Each holds packed weights of its own.
constexpr size_t kMaxVariants = 4;

Variant build_variant(const Engine& engine, const std::vector<std::string>& fed) {
  log_message(Severity::debug, "building an engine for runs that feed {}", quoted_list(fed));
  Model model = engine.impl().network().impl().model;
  std::map<std::string, Tensor> defaults = make_inputs(model, fed);
  BuildOptions options = engine.options();
  options.targets.clear();
  return {build(make_network(std::move(model)), options), std::move(defaults)};
}

}  // namespace

Variant Variants::of(const Engine& engine, const std::vector<std::string>& fed) {
  if (fed.empty()) return {engine};
  Variants& self = engine.impl().variants;
  const std::lock_guard lock(self.mutex_);
  const auto known = std::ranges::find_if(self.kept_, [&](const auto& entry) { return entry.first == fed; });
  if (known != self.kept_.end()) {
    self.kept_.splice(self.kept_.begin(), self.kept_, known);
  } else {
    self.kept_.emplace_front(fed, build_variant(engine, fed));
    if (self.kept_.size() > kMaxVariants) self.kept_.pop_back();
  }
  return self.kept_.front().second;
}

Engine variant_for(const Engine& engine, const std::vector<Input>& inputs) {
  std::vector<std::string> fed;
  for (const TensorInfo& info : engine.overridable_inputs()) {
    const auto given = std::ranges::find(inputs, info.name, &Input::name);
    if (given != inputs.end() && !given->value.is_none()) fed.push_back(info.name);
  }
  return Variants::of(engine, fed).engine;
}

}  // namespace planish
