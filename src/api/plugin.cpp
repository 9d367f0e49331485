#include "planish/plugin.hpp"

#include <algorithm>
#include <mutex>

#include "base/os/os.hpp"
#include "ops/plugin.hpp"
#include "ops/registry.hpp"

namespace planish {
namespace {

/// `earlier` are the operators that come before it in its table.
void check_is_new(const OpDef& def, const OpList& earlier) {
  const auto expect = [&](bool condition, std::string_view problem) {
    if (condition) return;
    fail(ErrorCode::invalid_option, "the plugin's operator {} {}", qualified_name(def.domain, def.name),
         problem);
  };
  expect(!is_internal_domain(def.domain), "is in a domain that Planish keeps for itself");
  const auto check_beside = [&](const OpDef& other) {
    if (other.domain != def.domain || other.name != def.name) return;
    expect(other.run == def.run, "is built in, and cannot be replaced");
    expect(other.since != def.since, text("already has a form for version {}", def.since));
  };
  for (const OpDef* other : all_operators()) check_beside(*other);
  std::ranges::for_each(earlier, check_beside);
}

OpList operators_of(const PlanishPlugin& plugin) {
  if (plugin.version < 1 || plugin.version > PLANISH_PLUGIN_VERSION) {
    fail(ErrorCode::invalid_option, "the plugin's table is of version {}, and this release knows up to {}",
         plugin.version, PLANISH_PLUGIN_VERSION);
  }
  if (plugin.operators == nullptr) fail(ErrorCode::invalid_option, "the plugin has no operators");
  OpList operators;
  for (const PlanishPluginOperator& entry : std::span(plugin.operators, plugin.operator_count)) {
    if (entry.domain == nullptr || entry.name == nullptr || entry.run == nullptr || entry.max_outputs == 0 ||
        entry.min_inputs > entry.max_inputs || entry.min_outputs > entry.max_outputs) {
      fail(ErrorCode::invalid_option,
           "the plugin's operator {} needs a domain, a name, a kernel, and ranges for its inputs and outputs",
           operators.size());
    }
    const OpDef def = plugin_operator(entry);
    check_is_new(def, operators);
    operators.push_back(def);
  }
  return operators;
}

}  // namespace

void register_plugin(const PlanishPlugin& plugin) {
  static std::mutex mutex;
  static std::vector<const PlanishPluginOperator*> registered;
  const std::lock_guard lock(mutex);
  if (std::ranges::count(registered, plugin.operators) > 0) return;
  register_operators(operators_of(plugin));
  registered.push_back(plugin.operators);
}

void load_plugin(const std::string& path) {
  const auto table = reinterpret_cast<decltype(&planish_plugin)>(os::load_symbol(path, "planish_plugin"));
  const PlanishPlugin* const plugin = table != nullptr ? table() : nullptr;
  if (plugin == nullptr) {
    fail(ErrorCode::invalid_option, "{} is no plugin: it has no planish_plugin function that gives a table",
         path);
  }
  register_plugin(*plugin);
}

}  // namespace planish
