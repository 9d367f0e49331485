#include "ops/registry.hpp"

#include <map>
#include <mutex>
#include <tuple>

#include "base/fork.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

class Registry {
 public:
  Registry() { add(built_in_operators()); }

  void add(const OpList& operators) {
    const std::lock_guard lock(tables_mutex());
    for (const OpDef& def : operators) {
      if (!forms_.try_emplace({def.domain, def.name, def.since}, def).second) {
        fail(ErrorCode::invalid_option, "the operator {} already has a form for opset {}",
             qualified_name(def.domain, def.name), def.since);
      }
    }
  }

  const OpDef* find(std::string_view domain, std::string_view name, int64_t opset) {
    const std::lock_guard lock(tables_mutex());
    auto after = forms_.upper_bound({domain, name, opset});
    if (after == forms_.begin()) return nullptr;
    const OpDef& def = (--after)->second;
    return def.domain == domain && def.name == name ? &def : nullptr;
  }

  std::vector<const OpDef*> all() {
    const std::lock_guard lock(tables_mutex());
    std::vector<const OpDef*> result;
    result.reserve(forms_.size());
    for (const auto& [key, def] : forms_) result.push_back(&def);
    return result;
  }

 private:
  std::map<std::tuple<std::string_view, std::string_view, int64_t>, OpDef> forms_;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

const OpDef* find_operator(std::string_view domain, std::string_view name, int64_t opset) {
  return registry().find(domain, name, opset);
}

const OpDef* find_newest_operator(std::string_view domain, std::string_view name) {
  return find_operator(domain, name, INT64_MAX);
}

void register_operators(const OpList& operators) {
  registry().add(operators);
}

std::vector<const OpDef*> all_operators() {
  return registry().all();
}

}  // namespace planish
